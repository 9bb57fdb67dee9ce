"""The stages that draw a sample's partners. Its last operation is the one to fill in."""

import numpy as np

from reader.kernels.draws import beta, branch_of, unit
from reader.kernels.jit import helper
from reader.kernels.planner.operations import add
from reader.kernels.planner.records import (
    CLEAN,
    Drawn,
    Operation,
    Partner,
    Planning,
    Step,
    allocate,
)
from reader.kernels.pointers import bytes_of, record
from reader.kernels.points import Point, floor, lower, upper


@helper
def _joining(plan: Planning, sample: Drawn, count: int) -> Operation:
    """The first partner is the sample itself."""
    operation, sample.joined = record(sample.last, 0, Operation), True
    operation.partners, operation.count = allocate(plan, count * bytes_of(Partner)), count
    operation.step = sample.step
    record(operation.partners, 0, Partner).sample = sample.index
    return operation


def mosaic(plan: Planning, sample: Drawn, step: Step) -> None:
    if unit(sample.key, 0) >= step.values[0]:
        return
    operation, half = _joining(plan, sample, 4), Point(step.size.x, step.size.y, 0)
    centre = floor((Point(unit(sample.key, 1), unit(sample.key, 2), 0) + 0.5) * half)
    for tile in range(4):
        partner, distinct = record(operation.partners, tile, Partner), plan.count > tile
        if tile:  # so many places on, not counting those that are taken
            skips = int(unit(sample.key, 2 + tile) * (plan.count - tile * distinct))
            places, settled = skips, -1
            while distinct and places != settled:
                settled, places = places, skips
                for earlier in range(tile):
                    taken = record(operation.partners, earlier, Partner).sample
                    places += (taken - sample.index) % plan.count <= settled
            partner.sample = (sample.index + places) % plan.count
        partner.size = record(record(plan.samples, partner.sample, Drawn).last, 0, Operation).before
        partner.corner = centre - partner.size * Point(1 - tile % 2, 1 - tile // 2, 0)
    sample.size = operation.size = 2 * half + Point(0, 0, 1)


@helper
def _mixing(plan: Planning, sample: Drawn, alpha: float) -> Operation:
    """A sampler may put like samples side by side. Otherwise, the partner is torchvision's."""
    operation, others = _joining(plan, sample, 2), plan.count - 1
    places = 1 + int(unit(branch_of(sample.key, 0), 0) * others) if plan.sampled else others
    record(operation.partners, 1, Partner).sample = (sample.index + places) % plan.count
    operation.amount = operation.share = beta(sample.key, alpha)
    return operation


def mix_up(plan: Planning, sample: Drawn, step: Step) -> None:
    _mixing(plan, sample, step.values[0]).high = sample.size


def cut_mix(plan: Planning, sample: Drawn, step: Step) -> None:
    operation, whole = _mixing(plan, sample, step.values[0]), sample.size
    centre = floor(Point(unit(sample.key, 0), unit(sample.key, 1), 0) * whole)
    half = floor(np.sqrt(operation.share) / 2 * whole)
    operation.low, operation.high = upper(centre - half, 0), lower(centre + half, whole)
    share = (operation.high - operation.low) / whole
    operation.amount, operation.share = 1, share.x * share.y


def copy_paste(plan: Planning, sample: Drawn, step: Step) -> None:
    """Its box stays empty until the instances are drawn."""
    if unit(branch_of(sample.key, 1), 0) < step.values[0]:
        operation = _mixing(plan, sample, 1.0)
        operation.amount, operation.share, operation.pastes = 1, 0, True
        operation.key, operation.before = branch_of(sample.key, 2), sample.size


def clean(plan: Planning, sample: Drawn, step: Step) -> None:
    operation = add(plan, sample, CLEAN)
    operation.amount, operation.share = step.values[:2]
