"""Looks at a few files of the fields in doubt, so that a build stops before it decodes the rest."""

import heapq
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

import msgspec
from xxhash import xxh3_64_intdigest

from packer.finding_codes import CODES
from packer.findings import Findings
from packer.output.catalog import PictureKeys
from packer.output.folder import PRIVATE
from packer.output.moments import Moments
from packer.pipeline import lint, mask_lint
from packer.pipeline.shard_maker import ShardMaker
from packer.planning.field_names import is_coded_flow, said_of
from packer.planning.field_plan import MASK_PADDING, FieldPlan
from packer.planning.normalization import IMAGENET
from packer.sources.source import SourcePicture
from packer.sources.volume import files_of
from packer.stamps import stamp_of
from packer.tasks import sampling
from packer.tasks.picture_keys import contents_of
from packer.tasks.sampling import SamplingTask, Seen

_CACHE = "sampled-2.msgpack"  # raise the number whenever a picture would give another `Seen`
_MOST_PICTURES, _MOST_VOLUMES, _MOST_PIXELS = 32, 3, 200_000_000  # of a field
_ENOUGH = 8  # masks that are not empty, to speak for a field
_MOST = 0.9


class _Sampled(NamedTuple):
    row: int  # of its source
    file: str
    seen: Seen


class Sampler:
    """Call `look` for each source. What it has seen is remembered, so a rebuild decodes nothing."""

    def __init__(self, maker: ShardMaker, plans: Mapping[str, FieldPlan]) -> None:
        self.partial: set[str] = set()  # the fields whose stored pictures may be passed over
        self._maker, self._path, self._plans = maker, maker.output.path / PRIVATE / _CACHE, plans
        self._known: dict[str, Seen] = {}
        self._seen: dict[str, dict[str, _Sampled]] = defaultdict(dict)
        self._suspects: dict[str, tuple[str, bool]] = {}  # see `_suspicion`
        self._complete: set[str] = set()  # the fields of which every distinct file was chosen
        self._repeating: set[str] = set()  # and those with equal files, as empty masks are
        with suppress(OSError, ValueError):
            self._known = msgspec.msgpack.decode(self._path.read_bytes(), type=dict[str, Seen])
        self._saved = set(self._known)

    def look(self, fields: Mapping[str, Sequence[SourcePicture]], all_stored: bool) -> None:
        """A stored picture is not decoded again for what the finished pack will show."""
        for name, plan in self._plans.items():
            suspicion = _suspicion(name, plan, fields)
            if not (suspicion or _in_doubt(plan, fields[name])):
                continue
            pictures = self._chosen(name, fields[name])
            if suspicion:
                self._suspects[name] = suspicion
                self._see(name, msgspec.structs.replace(plan, resize=None), pictures)
                continue
            keys = contents_of(plan, list(pictures.values()))
            stored = self._maker.has_stored([PictureKeys(key, b"") for key in keys])
            if all_stored or any(stored):
                self.partial.add(name)
            free = {
                row: pictures[row]
                for row, key, old in zip(pictures, keys, stored, strict=True)
                if stamp_of(key, False) in self._known or not (old or all_stored)
            }
            self._see(name, plan, free)

    def _see(self, name: str, plan: FieldPlan, pictures: Mapping[int, SourcePicture]) -> None:
        suspect = name in self._suspects
        keys = (stamp_of(key, suspect) for key in contents_of(plan, list(pictures.values())))
        keyed = dict(zip(keys, pictures, strict=True))
        if new := {key: pictures[row] for key, row in keyed.items() if key not in self._known}:
            task = SamplingTask(plan.unnormalized(), list(new.values()), suspect)
            (seen,) = self._maker.runner.map("sampling", sampling.run, [task], [len(new)])
            self._known.update(zip(new, seen, strict=True))
        for key, row in keyed.items():
            self._seen[name].setdefault(key, _Sampled(row, pictures[row].name, self._known[key]))

    def _chosen(self, name: str, pictures: Sequence[SourcePicture]) -> dict[int, SourcePicture]:
        """By their contents, so that a picture stays chosen when others come and go."""
        contents = (f"{picture.header.hash} {picture.frame}".encode() for picture in pictures)
        distinct = {xxh3_64_intdigest(content): row for row, content in enumerate(contents)}
        height, width = pictures[0].size
        most = min(max(_MOST_PIXELS // (height * width), _MOST_VOLUMES), _MOST_PICTURES)
        most = _MOST_VOLUMES if self._plans[name].volume else most
        chosen = heapq.nsmallest(most - len(self._seen[name]), distinct)
        if len(chosen) == len(distinct):
            self._complete.add(name)
        if len(distinct) < len(pictures):
            self._repeating.add(name)
        return {row: pictures[row] for row in sorted(distinct[key] for key in chosen)}

    def save(self) -> None:
        """A torn cache fails to decode, and is then ignored."""
        seen = {key: one.seen for field in self._seen.values() for key, one in field.items()}
        readable = {key: one for key, one in seen.items() if one.moments.count or one.notes}
        if readable.keys() != self._saved:
            self._path.write_bytes(msgspec.msgpack.encode(readable))
            self._saved = set(readable)

    def moments(self) -> dict[str, Moments]:
        return {
            name: sum((one.moments for *_, one in seen.values()), Moments())
            for name, seen in self._seen.items()
        }

    def check_kinds(self, findings: Findings, finished: bool) -> None:
        """Adds the stops for masks that would be images, each once it has seen enough to tell."""
        for name, (code, strict) in list(self._suspects.items()):
            seen = [(file, one) for _, file, one in self._seen[name].values() if one.moments.count]
            if not (finished or len(seen) >= _MOST_PICTURES):
                continue
            self._plans = {key: plan for key, plan in self._plans.items() if key != name}
            del self._suspects[name]
            varied = [(file, one) for file, one in seen if not one.moments.flat]
            like = [file for file, one in varied if (one.indices if strict else one.regions)]
            if like and len(like) >= _MOST * len(varied):
                findings.add(code, f"{name}: {like[0]}", words={"field": name})

    def foreseen(self) -> Findings:
        """Stops that the finished pack would have. They are no part of it: it finds its own."""
        findings = Findings()
        for name, moments in self.moments().items():
            plan, seen, words = self._plans.get(name), self._seen[name].values(), {"field": name}
            if not plan:
                continue
            for row, file, one in seen:
                for noted in (noted for noted in one.notes if CODES[noted.code].level == "stop"):
                    findings.add(noted.code, noted.detail + file * noted.named, row, words)
                if one.blends and (plan.colours or not plan.classes):
                    findings.add("mask_blended", mask_lint.blended(name, one.blends), row, words)
            field = msgspec.structs.replace(plan.field(), statistics=moments.statistics())
            lint.check_normalization(name, field, findings)
            if name in self.partial:
                continue
            if name in self._complete:
                rounded = any(noted.code == "dtype_rounded" for *_, s in seen for noted in s.notes)
                lint.check_precision(name, field, rounded, findings)
            if plan.kind == "mask":
                self._foresee_classes(name, moments, findings)
        return findings

    def _foresee_classes(self, name: str, moments: Moments, findings: Findings) -> None:
        """These stops hang on what no mask holds, so a sample must be large or uniform to tell."""
        plan, complete = self._plans[name], name in self._complete
        seen = [(row, one.moments) for row, _, one in self._seen[name].values()]
        filled = sum(one.high > 0 for _, one in seen)
        if complete or filled >= _ENOUGH:
            mask_lint.check_values(name, plan, moments, findings)
        white = [(row, one) for row, one in seen if one.high == MASK_PADDING]
        if (
            (complete or (filled == len(seen) and name not in self._repeating))
            and mask_lint.may_mix_codes(plan, {one.high for _, one in seen})
            and all(one.only_0_and(MASK_PADDING) or one.flat for _, one in white)
        ):
            for row, _ in white:
                findings.add("mask_codes_differ", row=row, words={"field": name})


def _suspicion(
    name: str, plan: FieldPlan, fields: Mapping[str, Sequence[SourcePicture]]
) -> tuple[str, bool] | None:
    """The stop that an image field's values may earn, and whether they must be plain indices."""
    if not plan.context.may_be_mistaken:
        return None
    said, paletted = said_of(name, fields).meanings, _have_palettes(fields[name])
    if paletted and ("mask" in said or not all(map(_have_palettes, fields.values()))):
        return None if plan.context.channels_given else ("palette_as_image", False)
    if "mask" in said or ("target" in said and not paletted):
        return "mask_as_image", "mask" not in said
    return None


def _have_palettes(pictures: Sequence[SourcePicture]) -> bool:
    return all(p.header.colours or p.header.format == "palette png" for p in pictures)


def _in_doubt(plan: FieldPlan, pictures: Sequence[SourcePicture]) -> bool:
    """Whether its values can stop the build."""
    how, headers = plan.normalize, (picture.header for picture in files_of(pictures))
    if plan.traits.follows == "vectors":
        return not plan.all_valid and any(map(is_coded_flow, headers))
    if plan.kind == "mask" or plan.rounds:
        return True
    scaled = how.method == "log1p" or how.mean == IMAGENET[0] if how else plan.storage == "float16"
    return scaled and not plan.depth
