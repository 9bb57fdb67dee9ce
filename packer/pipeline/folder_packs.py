"""Keeps the packs of an image folder up to date in the user's cache, without loss.

The pictures are in one `raw` pack if that fits. Otherwise JPEGs keep their own bytes in a `jpeg`
pack, and the rest go into one of `tiles`. A file that Pillow cannot decode is in none.
"""

import os
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing, suppress
from itertools import compress
from pathlib import Path

import filelock
import msgspec
import numpy as np
import xxhash
from PIL import Image, ImageFile

from packer import text
from packer.errors import Unreadable
from packer.files.locators import PlainFile
from packer.findings import Findings
from packer.formats import pillow_rgb
from packer.formats.interface import Header
from packer.output.folder_cache import FolderCache, NoRoom, Record
from packer.pipeline.driver import AllSkipped, Driver
from packer.pipeline.shard_maker import ShardMaker
from packer.planning import sharding
from packer.planning.planner import plan_field
from packer.recipe.keys import FieldSettings, Limits, Pixels
from packer.runners.pool import InProcess, Pool
from packer.runners.progress import MeteredRunner
from packer.sources.image_folder import source_of
from packer.sources.pictures.probing import Prober, shows_changes
from packer.sources.source import SourcePicture
from packer.stamps import stamp_of
from reader.caching import Pickled, cached
from reader.errors import PackError
from reader.machine import available_memory, usable_cores
from reader.store.pack import Pack, store_of

_UNUSED_SECONDS = 30 * 24 * 3600  # after which a folder's packs go, when another is built
_FEW_BYTES = 4 << 20  # of files, which are packed sooner than a worker starts
_RAW_SHARE = 0.5  # of the free memory
_INDEX_BYTES = 1000  # for each picture, at most, beside its pixels
_SETTINGS = {"source": {"type": "ImageFolder"}}

Pictures = Mapping[int, SourcePicture]  # by the number of their file


class FolderPacks(Pickled):
    """The packs that hold the files at `paths`. They stay in the cache while this lives."""

    def __init__(self, root: str | os.PathLike[str], paths: Sequence[str], cache: Path) -> None:
        self.packs: list[Pack] = []
        self._paths, self._places, self._turned = list(paths), np.zeros((0, 2), int), set[str]()
        try:
            if paths:
                self._open(root, paths, cache)
        except OSError as error:
            raise PackError(
                f"cannot write the cache {cache} ({error.strerror or error}); correct that, or "
                "name another folder with cache= or PACKER_CACHE"
            ) from error

    def _open(self, root: str | os.PathLike[str], paths: Sequence[str], cache: Path) -> None:
        real, prefix = os.path.realpath(root), os.path.join(root, "")
        if cache.is_relative_to(real):
            raise PackError(
                f"the cache {cache} lies in {root}, where it would count as pictures; name a "
                "folder outside it with cache= or PACKER_CACHE"
            )
        names = [p[len(prefix) :] if p.startswith(prefix) else os.path.abspath(p) for p in paths]
        self._entry = entry = FolderCache.of(cache, real)
        signatures = _signatures(real, names)  # ranks do this side by side
        with entry.lock():
            record = entry.record()
            record = record if record and entry.is_whole(record) else None
            if not record or (numbers := _unchanged(record, real, names, signatures)) is None:
                record = _refreshed(entry, real, names, record)
                numbers = _numbers(record, names)
            self._version = record.version
            _ = self._reading
            entry.tidy(record)
            self.packs = [Pack(entry.path / storage) for storage in record.packs]
        self._places = record.places[numbers]
        self._turned = set(compress(paths, np.isin(numbers, record.turned)))

    def __setstate__(self, state: dict[str, object]) -> None:
        vars(self).update(state)
        with suppress(OSError):  # if the packs are gone, reading them says so
            _ = self.packs and self._reading

    @cached
    def _reading(self) -> filelock.BaseFileLock:
        return self._entry.reading(self._version)

    @cached
    def _numbers(self) -> dict[str, int]:
        return {path: number for number, path in enumerate(self._paths)}

    def places(self, paths: Sequence[str]) -> np.ndarray:
        """(paths, 2): the number of each one's pack and its row there, or -1 if it is in none."""
        numbers = np.array([self._numbers.get(path, -1) for path in paths], np.int64)
        places = np.full((len(numbers), 2), -1)
        places[numbers >= 0] = self._places[numbers[numbers >= 0]]
        return places

    def load(self, path: str | os.PathLike[str]) -> Image.Image:
        """As torchvision's loader. A picture that a transform may turn comes with its EXIF."""
        number, row = self.places([str(path)])[0].tolist()
        if number < 0 or str(path) in self._turned:
            return pillow_rgb.load(path)
        return Image.fromarray(store_of(self.packs[number]).value("image", row))


def _signatures(root: str, names: Sequence[str]) -> np.ndarray:
    """See `Record.signatures`."""
    found, now = np.zeros(len(names), "<u8"), time.time_ns()
    for number, name in enumerate(names):
        try:
            signature = PlainFile(os.path.join(root, name)).signature()
        except Unreadable:
            found[number] = 1
            continue
        if shows_changes(signature, now):
            found[number] = xxhash.xxh3_64_intdigest(msgspec.msgpack.encode(signature))
    return found


def _numbers(record: Record, names: Sequence[str]) -> np.ndarray:
    known = {name: number for number, name in enumerate(record.names)}
    return np.array([known.get(name, -1) for name in names], np.int64)


def _unchanged(
    record: Record, root: str, names: Sequence[str], signatures: np.ndarray
) -> np.ndarray | None:
    """The files' numbers, if the record surely has them as they are, and none that is gone."""
    numbers, recorded = _numbers(record, names), np.frombuffer(record.signatures, "<u8")
    same = (numbers >= 0).all() and signatures.all() and (recorded[numbers] == signatures).all()
    others = {*record.names}.difference(names)
    return numbers if same and len(_existing(root, others)) == len(others) else None


def _existing(root: str, names: Iterable[str]) -> list[str]:
    return [name for name in names if os.path.isfile(os.path.join(root, name))]


def _refreshed(entry: FolderCache, root: str, asked: Sequence[str], old: Record | None) -> Record:
    """It keeps the files that other datasets chose here, so that none evicts another."""
    others = {*old.names}.difference(asked) if old else ()
    names = sorted({*asked, *_existing(root, others)})
    signatures = _signatures(root, names)  # before the files are read, so that no change is missed
    files = [PlainFile(os.path.join(root, name)) for name in names]
    file_bytes = np.array([_size(file) for file in files])
    _evict_unused(entry)
    entry.path.mkdir(parents=True, exist_ok=True)
    large = bool(file_bytes.sum() > _FEW_BYTES)
    apart = large or ImageFile.LOAD_TRUNCATED_IMAGES  # this script's choice must not be stored
    processes = Pool(usable_cores(), Limits().seconds_per_file) if apart else InProcess()
    with closing(processes):
        runner = MeteredRunner(processes, visible=large)
        prober = Prober(runner, entry.path, Limits().pixels, False, pillow_rgb.probe)
        pictures = {
            number: SourcePicture(files[number], text.storable(names[number]), header)
            for number, header in enumerate(prober(files))
            if isinstance(header, Header)
        }
        prober.save()
        joined = os.fsencode("\0".join(names))
        contents = stamp_of(joined, {n: picture.header.hash for n, picture in pictures.items()})
        if old and old.contents == contents:
            packs, places = old.packs, old.places
        else:
            runner.say(f"Packing {text.counted(len(pictures), 'picture')} into {entry.path}")
            if old:
                entry.tidy(old)
            builder = _Builder(entry, runner, file_bytes)
            builder.build(pictures)
            packs, places = builder.packs, builder.places
    turned = [number for number, picture in pictures.items() if picture.header.orientation != 1]
    record = Record(
        os.fsencode(root), joined, signatures.tobytes(), contents, packs, places.tobytes(), turned
    )
    entry.save(record)
    return record


def _size(file: PlainFile) -> int:
    with suppress(Unreadable):
        return file.signature().size
    return 0


def _evict_unused(entry: FolderCache) -> None:
    for other in FolderCache.all_in(entry.cache):
        with suppress(OSError):  # another user's, or removed just now
            if other.path != entry.path and time.time() - other.last_used() > _UNUSED_SECONDS:
                other.remove()


class _Builder:
    """`packs` and `places` are as in a `Record`."""

    def __init__(self, entry: FolderCache, runner: MeteredRunner, file_bytes: np.ndarray) -> None:
        self._entry, self._runner, self._file_bytes = entry, runner, file_bytes
        self.packs: dict[str, str] = {}
        self.places = np.full((len(file_bytes), 2), -1, "<i8")

    def build(self, pictures: Pictures) -> None:
        # Free memory varies, so a raw pack is given up only well past the size that it was made at.
        share = 1 if self._entry.output("raw").previous() else _RAW_SHARE
        if self._costs("raw", pictures).sum() <= share * available_memory():
            with suppress(NoRoom):
                return self._add("raw", pictures)
        jpegs = {n: picture for n, picture in pictures.items() if picture.header.lossy}
        if not any(self._entry.output(storage).shard_files() for storage in ("jpeg", "tiles")):
            rest = {n: picture for n, picture in pictures.items() if n not in jpegs}
            needed = self._costs("jpeg", jpegs).sum() + self._costs("tiles", rest).sum()
            self._entry.output("jpeg").require(int(needed))  # so that no work is done in vain
        self._add("jpeg", jpegs)
        self._add("tiles", {n: picture for n, picture in pictures.items() if self.places[n, 0] < 0})

    def _costs(self, storage: str, pictures: Pictures) -> np.ndarray:
        """The most bytes that each can take."""
        if storage == "jpeg":
            return self._file_bytes[list(pictures)] + _INDEX_BYTES
        sizes = np.array([picture.size for picture in pictures.values()], np.int64).reshape(-1, 2)
        return 3 * sizes.prod(axis=1) + _INDEX_BYTES

    def _add(self, storage: str, pictures: Pictures) -> None:
        """Make the pack of one storage, of those pictures that it can hold without loss."""
        if not pictures:
            return
        source, findings = source_of(list(pictures.values())), Findings()
        shown, output = source.pictures["image"], self._entry.output(storage)
        keys = Pixels(storage=storage, channels="rgb")
        plan = plan_field("image", keys, FieldSettings(kind="image"), shown, None, findings)
        costs = self._costs(storage, pictures)
        shard_size = sharding.default_shard_size(int(costs.sum()))
        cuts = sharding.cut(costs, [picture.name for picture in shown], shard_size)
        with suppress(AllSkipped), output.claimed():
            driver = Driver(ShardMaker(output, self._runner), {"image": plan}, findings, skip=True)
            missing = driver.missing(source, cuts)
            output.require(sum(int(costs[cut.start : cut.stop].sum()) for cut in missing))
            sizes = sharding.stored_sizes(shown, plan, Limits().pixels)
            driver.add(source, {"image": sizes}, cuts)
            manifest = driver.manifest(source.fields, {}, _SETTINGS, lambda n: shown[n].name)
            stored = np.array(list(pictures))[driver.kept]
            self.places[stored, 0], self.places[stored, 1] = len(self.packs), range(len(stored))
            self.packs[storage] = driver.publish(manifest).pack_id
