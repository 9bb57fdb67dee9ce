"""Looks into some of a guess's files, in worker processes, since a decoder may crash."""

from collections.abc import Sequence
from functools import partial, reduce
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
from PIL import Image

from packer import formats
from packer.commands.init.contents import to_try
from packer.errors import NotAPicture, Unreadable
from packer.files.locators import Locator
from packer.findings import ignore
from packer.formats.detached import read_whole
from packer.formats.interface import DecodeRequest, Frames, Header
from packer.recipe.key_types import PlainKeys
from packer.recipe.keys import Limits
from packer.recipe.loading import load_recipe
from packer.runners.heartbeat import Heartbeat
from packer.runners.pool import Runner
from packer.runners.progress import MeteredRunner
from packer.sources.context import SourceContext
from packer.sources.pictures.probing import Prober, remembering
from packer.sources.pictures.slices import looks_like_picture
from packer.sources.reading import read_source
from packer.tasks.sampling import colour_blends
from packer.tasks.tones import Tones, tones_of

T = TypeVar("T")
LOOKED_AT = 200  # files of each field
VOLUMES_LOOKED_AT = 8
VIDEOS_LOOKED_AT = 32
_MOST_COLOURS = 256
_FEW_LABELS = 32
_FEW_VALUES = 16
_IN_RUNS = 0.8  # of the labelled voxels equal their neighbour, however many labels there are
_AIR_HU = -900


class Examined(NamedTuple):
    header: Header | None = None
    problem: str = ""
    nonfinite: bool = False
    indices: bool = False  # it can be a mask as it is
    colours: dict[int, int] = {}  # pixels by 0xRRGGBB, if there are few colours
    two_tones: bool = False  # nearly all of it is near black or near white
    tones: Tones = {}
    blended: bool = False  # its edges are antialiased
    labels: bool = False  # a volume whose values are like labels
    air: bool = False  # a CT, or a volume with values as low as a CT's
    values: frozenset[int] | None = None  # if it holds few, and only whole ones


def spread(items: Sequence[T], most: int = LOOKED_AT) -> list[T]:
    return list(items[:: max(-(-len(items) // most), 1)])


class Examiner:
    def __init__(self, runner: Runner) -> None:
        self.runner = MeteredRunner(runner, visible=False)
        prober = partial(Prober, self.runner, Path("no cache"), Limits().pixels, False)
        self.headers = remembering(prober())
        self.video_headers = remembering(prober(formats.probe_video))

    def examine(self, groups: Sequence[Sequence[Locator]]) -> list[list[Examined]]:
        return self.runner.map("looking", _look, groups, list(map(len, groups)))

    def first_samples(self, source: PlainKeys) -> tuple[dict[str, list[Locator]], list[str]]:
        """Reads a source as a build would. Gives each field's first files, and what is wrong."""
        keys = {"source": to_try(source), "limit": LOOKED_AT, "on_error": "skip"}
        recipe, origin = load_recipe(keys)
        context = SourceContext(recipe, origin, None, self.headers)
        read = read_source(context)
        context.report_rejected(usable=bool(read.records))
        files = {
            name: [p.content for p in pictures if not isinstance(p.content, np.ndarray)]
            for name, pictures in read.pictures.items()
        }
        return files, list(context.rejected)


def _look(files: Sequence[Locator], heartbeat: Heartbeat) -> list[Examined]:
    seen = []
    for done, file in enumerate(files):
        try:
            heartbeat.at(done, file.location)
            file.signature()
            seen.append(_examined(read_whole(file)))
        except Unreadable as error:
            stray = isinstance(error, NotAPicture) and not looks_like_picture(file.location)
            seen.append(Examined(problem="" if stray else f"{Path(file.location).name}: {error}"))
    return seen


def _examined(data: bytes) -> Examined:
    header = formats.probe(data, Limits().pixels)
    if not header.channels:
        return Examined(header)
    if header.segmentation:
        return Examined(header, indices=True, labels=True)
    frames = formats.decode(data, DecodeRequest(indices=True), ignore)
    seen = _first_frame(data, header, np.atleast_3d(frames(0))[..., : header.channels])
    seen = seen._replace(values=_few_values(frames, header))
    if header.frames < 2 or header.series:
        return seen._replace(air=bool(header.series) and header.display == "ct")
    air = bool(np.mean(frames(header.frames // 2) < _AIR_HU) > 0.01)
    return seen._replace(labels=_are_labels(frames, header.frames), air=air)


def _few_values(frames: Frames, header: Header) -> frozenset[int] | None:
    values = set[int]()
    for frame in map(frames, range(header.frames or 1)):
        pixels = np.atleast_3d(frame)[..., : header.channels]
        for part in (pixels[len(pixels) // 2], pixels):  # one row tells most photos
            found = np.unique(part)
            if len(found) > _FEW_VALUES or not (np.isfinite(found) & (found == found // 1)).all():
                return None
        values.update(map(int, found))
    return frozenset(values)


def _are_labels(frames: Frames, count: int) -> bool:
    values, labelled, in_runs = set[float](), 0, 0
    for frame in map(frames, range(count)):
        nonzero = frame[frame != 0]
        if (nonzero < 0).any() or (nonzero != np.rint(nonzero)).any():
            return False
        if len(values) <= _FEW_LABELS:
            values.update(np.unique(nonzero).tolist())
        labelled += nonzero.size
        in_runs += int(np.count_nonzero(nonzero[1:] == nonzero[:-1]))
    return bool(values) and (len(values) <= _FEW_LABELS or in_runs >= _IN_RUNS * labelled)


def _first_frame(data: bytes, header: Header, pixels: np.ndarray) -> Examined:
    finite = bool(np.isfinite(pixels).all())
    whole = finite and bool((pixels == np.rint(pixels[..., :1])).all())
    if pixels.dtype != np.uint8 or pixels.shape[2] not in (1, 3):
        tones = tones_of(pixels, header.lossy)
        blended = bool(tones) and colour_blends(pixels) > 0
        return Examined(header, nonfinite=not finite, indices=whole, tones=tones, blended=blended)
    black, white = (reduce(np.logical_and, part.T) for part in (pixels < 32, pixels > 223))
    two_tones = bool(np.mean(black | white) > 0.95)
    if pixels.shape[2] < header.channels:
        pixels = formats.decode(data, DecodeRequest(), ignore)(0)
    picture = Image.fromarray(pixels[..., :3] if pixels.shape[2] > 1 else pixels[..., 0])
    counted: Any = picture.convert("RGB").getcolors(_MOST_COLOURS) or ()
    colours = {int.from_bytes(colour): count for count, colour in counted}
    tones = tones_of(pixels[..., :3], header.lossy)
    shaded = not header.lossy and (len(colours) > len(tones) + 2 if colours else bool(tones))
    blended = shaded and colour_blends(pixels[..., :3]) > 0
    return Examined(header, "", False, whole, colours, two_tones, tones, blended)
