"""The one call that plans a batch: it draws the steps, and then runs a job for each field."""

import numpy as np

from reader.kernels.draws import branch_of, unit
from reader.kernels.jit import Array, call, helper, kernel
from reader.kernels.planner.operations import add, whole_move
from reader.kernels.planner.records import MIX, Drawn, Operation, Planning, Step, allocate
from reader.kernels.pointers import address_of, bytes_of, fill_bytes, pointer, record
from reader.kernels.records import size_at


@kernel(nogil=True)
def plan_batch(
    address: int, steps: int, rows: int, keys: Array, extents: Array, jobs: int, job_count: int
) -> None:
    """Takes the addresses of a `Planning` and of `rows` Steps, the keys, and the grid's extents.

    At `jobs`, each job has the addresses of its stage and of its argument.
    """
    plan = record(address, 0, Planning)
    count = plan.count
    on = pointer(allocate(plan, rows * count), np.uint8)  # for each row and sample
    drawn = pointer(allocate(plan, 8 * rows * count), np.int64)  # their keys
    fill_bytes(plan.samples, 0, count * bytes_of(Drawn))
    for i in range(count):
        sample, size = record(plan.samples, i, Drawn), size_at(address_of(extents), i, plan.axes)
        sample.stored = sample.extent = sample.scaled = sample.size = size
        sample.index, on[i], drawn[i] = i, True, keys[i]
    for row in range(1, rows):
        step = record(steps, row, Step)
        gate, apart = step.gate, int(not step.per_batch)
        for i in range(count):
            key, counts = drawn[step.parent * count + i], on[step.parent * count + i] != 0
            drawn[row * count + i] = key if step.branch < 0 else branch_of(key, step.branch)
            key = drawn[step.parent * count + i * apart]
            on[row * count + i] = counts and (
                not gate.z or gate.x <= unit(key, 0) * gate.z < gate.y
            )
        if not step.draw or (step.joins and not _begin_join(plan, step.joins, on, row)):
            continue
        for i in range(count):
            if on[row * count + i]:
                sample = record(plan.samples, i, Drawn)
                sample.step, sample.key = row, drawn[row * count + i * apart]
                sample.interpolation = step.interpolation
                call(step.draw, plan, sample, step)
    for i in range(count):
        sample = record(plan.samples, i, Drawn)
        sample.matrix = whole_move(sample)
    for job in range(job_count):
        stage = pointer(jobs + 16 * job, np.int64)
        call(stage[0], plan, stage[1], plan)


@helper
def _begin_join(plan: Planning, kind: int, on: Array, row: int) -> bool:
    """Give every sample the operation, and say whether there is anything to join.

    Two branches of a choice share one MIX, so that neither takes a partner mixed by the other.
    """
    shared, some = kind == MIX, False
    for i in range(plan.count):
        last, counts = record(plan.samples, i, Drawn).last, on[row * plan.count + i] != 0
        operation, some = record(last, 0, Operation), some or counts
        shared = shared and last != 0 and operation.kind == MIX and not (counts and operation.count)
    if not some or (kind == MIX and plan.count == 1):
        return False
    for i in range(0 if shared else plan.count):
        add(plan, record(plan.samples, i, Drawn), kind)
    return True
