"""Gives each segment of a mask its class index. Segments are matched across files by name."""

import json
import re
from collections.abc import Sequence
from itertools import count

import numpy as np
from msgspec import UNSET
from msgspec.structs import replace

from packer import text
from packer.errors import RecipeError
from packer.recipe.field_keys import FieldKeys
from packer.recipe.keys import FieldSettings, Pairs, Volumes
from packer.sources.context import SourceContext
from packer.sources.labels import naming
from packer.sources.pictures import segment_names
from packer.sources.pictures.segment_names import Names, as_written, matched, segmentation_of
from packer.sources.segmented import BACKGROUND, Segmented
from packer.sources.source import SourcePicture

_IGNORED = 255  # the index that a mask keeps for padding
_NO_CLASS = re.compile(r"(?i).*background.*|bg|none|other|unlabell?ed|void")

_Indices = list[list[int]]  # for each file, a class index for each of its segments


class SegmentClasses:
    """Call `numbered` for each mask. `classes` are then the pack's, if it has no others."""

    def __init__(self, source: Pairs | Volumes, labelled: bool, context: SourceContext) -> None:
        """`labelled` says that the pack's classes are those of its labels, or of another mask."""
        self._source, self._labelled, self._context = source, labelled, context
        self._theirs = context.like.classes if context.like and not labelled else {}
        self.classes: dict[int, str] = {}

    def numbered(
        self, field: str, files: Sequence[SourcePicture], mixed: bool,
        training: Sequence[SourcePicture] = (),
    ) -> list[Segmented]:  # fmt: skip
        """`mixed` says that the field also has plain label volumes.

        `training` are the files of the training split, if these are of another.
        """
        keys = self._context.field_keys(field)
        settings, fractional = keys.specific, self._holds_fractions(files, keys.specific)
        if settings.colors:
            raise RecipeError("segments are classes; remove colors", ["fields", field, "colors"])
        if fractional and mixed:
            problem = "some of its files hold probabilities, and some are plain label volumes"
            raise RecipeError(f"{problem}; pack them apart", ["fields", field])
        one_class = settings.threshold is not UNSET and not fractional
        names_classes = not (mixed or self._labelled)  # its segments give the pack its classes
        listed, key = self._listed(field, names_classes)

        if one_class or settings.map or not self._goes_by_name(files, listed, names_classes):
            if listed and key[0] == "source":
                raise RecipeError(f"this mask goes by numbers; move it to fields.{field}", key)
            indices, names_classes = self._own_numbers(field, files, one_class), False
        elif listed:
            names = segment_names.of_files(files, listed, field, self._context.findings)
            self._check_listed(listed, names, mixed, training, key)
            indices = [self._as_listed(*both, listed) for both in zip(files, names, strict=True)]
            if names_classes:
                self._join({0: BACKGROUND} | listed, key)
        else:
            names = segment_names.of_files(files, self._theirs, field, self._context.findings)
            indices = [self._as_found(*both, field) for both in zip(files, names, strict=True)]
            self._check_training(field, training)
        return [
            _segmented(file, of_file, names_classes, keys if fractional else None)
            for file, of_file in zip(files, indices, strict=True)
        ]

    def _listed(self, field: str, names_classes: bool) -> tuple[dict[int, str], list[str]]:
        """The recipe's `classes` for a mask, and the key at which they stand."""
        own = self._context.field_keys(field).specific.classes
        in_field = own or not names_classes
        given = own if in_field else self._source.classes
        key = ["fields", field, "classes"] if in_field else ["source", "classes"]
        listed = naming.given_classes(given, self._context)
        is_list = listed and not isinstance(given, dict)
        if names_classes and is_list and not self._is_background(listed[0]):
            listed = {index + 1: name for index, name in listed.items()}
        return listed, key

    def _goes_by_name(
        self, files: Sequence[SourcePicture], listed: dict[int, str], names_classes: bool
    ) -> bool:
        if listed:
            return not segment_names.only_numbered(files, listed)
        return names_classes and bool(self._theirs or not self._context.like)

    def _own_numbers(self, field: str, files: Sequence[SourcePicture], one_class: bool) -> _Indices:
        for conflict in () if one_class else segment_names.conflicts(files):
            self._context.findings.add("segments_differ", conflict, words={"field": field})
        return [[one.number for one in segmentation_of(file).segments] for file in files]

    def _holds_fractions(self, files: Sequence[SourcePicture], settings: FieldSettings) -> bool:
        """Viewers also save segments of only 0 and 255 as fractions, which need no threshold. And
        a validation set may have none, though it takes the training pack's threshold."""
        found = list(map(segmentation_of, files))
        if settings.threshold in (UNSET, 1):
            return any(one.fractions for one in found)
        names = [name for file in files for name in as_written(file)]
        return any(one.full for one in found) or bool(matched(names, self._theirs))

    def _is_background(self, name: str) -> bool:
        return bool(_NO_CLASS.fullmatch(name)) or self._theirs.get(0) == name

    def _check_listed(
        self, listed: dict[int, str], names: Names, mixed: bool,
        training: Sequence[SourcePicture], key: list[str],
    ) -> None:  # fmt: skip
        found = list(dict.fromkeys(name for of_file in names for name in of_file))
        every = [*names, *map(as_written, training)]
        used = {index for of_file in every for index in matched(of_file, listed).values()}
        if 0 in used and not self._is_background(listed[0]):
            raise RecipeError(f"0 is the background; give {listed[0]!r} another index", key)
        if min(listed) < 0 or max(listed) >= 2**31:
            raise RecipeError("a segment's index lies between 1 and 2,147,483,647", key)
        if self._theirs and any(self._theirs.get(n) != name for n, name in listed.items() if n):
            theirs = text.some([*self._theirs.values()])
            raise RecipeError(f"list the classes in the order of the like pack: {theirs}", key)
        absent = [name for index, name in listed.items() if index not in {0, _IGNORED, *used}]
        may_lack = (mixed or self._theirs) and (used or not found)  # other files have them
        if absent and not may_lack:
            hint = text.suggestion(absent[0], found) or f"; the files have {text.some(found, 30)}"
            other = "To give new names to the files' numbers instead, add map: {1: 1} to the field"
            raise RecipeError(f"no file has a segment named {absent[0]!r}{hint}\n{other}", key)

    def _as_listed(
        self, file: SourcePicture, names: list[str], listed: dict[int, str]
    ) -> list[int]:
        known = matched(names, listed)
        if unused := [name for name in dict.fromkeys(names) if name not in known]:
            self._context.findings.add("segments_left_out", f"{file.name}: {text.some(unused)}")
        return [known.get(name, 0) for name in names]

    def _join(self, classes: dict[int, str], key: list[str]) -> None:
        if any(self.classes.get(index, name) != name for index, name in classes.items()):
            problem = "a pack has one set of classes, and another mask gives an index another name"
            raise RecipeError(f"{problem}; write them as {{index: name}}", key)
        self.classes = self._theirs or dict(sorted((self.classes | classes).items()))

    def _as_found(self, file: SourcePicture, names: list[str], field: str) -> list[int]:
        """A name keeps the number that its first file gives it, unless that is taken by then."""
        classes = dict(self._theirs or {0: BACKGROUND} | self.classes)
        known, numbers = matched(names, classes), dict[str, int]()
        for name, segment in zip(names, segmentation_of(file).segments, strict=True):
            if name not in known:
                numbers.setdefault(name, segment.number)
        if numbers and self._theirs:
            raise RecipeError(
                f"that pack has no class {min(numbers)!r}, which is a segment of {file.name}; to "
                f"leave it out, list that pack's classes under fields.{field}.classes",
                ["like"],
            )
        taken = {*classes, _IGNORED}
        unfree = {*taken, *numbers.values()}
        free = (n for n in count(1) if n not in unfree)
        for name, number in numbers.items():
            known[name] = next(free) if number in taken else number
            classes[known[name]] = name
        self.classes = dict(sorted(classes.items()))
        return [known[name] for name in names]

    def _check_training(self, field: str, training: Sequence[SourcePicture]) -> None:
        """Another split may meet the names in another order."""
        if not training:
            return
        trained = SegmentClasses(self._source, False, self._context.aside())
        trained.numbered(field, training, mixed=False)
        known = matched([*self.classes.values()], trained.classes)
        new = [name for name in self.classes.values() if name not in known]
        words = {"classes": json.dumps([*trained.classes.values(), *new], ensure_ascii=False)}
        for index, name in self.classes.items():
            if known.get(name, index) != index or (name in new and index in trained.classes):
                detail = f"{name!r}, which would be {index} here and is {known.get(name, 'none')}"
                self._context.findings.add("classes_differ", f"{detail} in training", words=words)


def _segmented(
    file: SourcePicture, indices: list[int], by_name: bool, keys: FieldKeys | None
) -> Segmented:
    """`keys` are those of a field whose `threshold` is for fractions."""
    found = segmentation_of(file)
    least = 1.0 if keys else 0.0
    if keys and found.fractions:
        least = keys.get("threshold", 0.5)
        least = max(least * found.full if least < 1 else least, 1)
        if least > found.full:
            problem = f"{file.name} holds values up to {found.full}; give a share, such as 0.5"
            raise keys.error("threshold", problem)
    highest = max(indices, default=0)
    header = replace(
        file.header, channels=1, fourth_axis=False, dtype=np.min_scalar_type(highest).name,
        fits_uint8=highest <= 255,
    )  # fmt: skip
    return Segmented(
        file.content, file.name, header, indices=tuple(indices), least=float(least), by_name=by_name
    )


def check(file: Segmented, field: str, context: SourceContext) -> None:
    """Adds the stops that one file shows."""
    found, settings = file.segmentation, context.field_keys(field).specific
    words = {"field": field}
    if found.fractions and settings.threshold is UNSET:
        example = f"{file.name}: values up to {found.full}"
        context.findings.add("segment_fractional", example, words=words)
    if settings.threshold is not UNSET and not file.least:
        return  # all segments are one class
    stored = [settings.map.get(index, index) for index in file.indices]
    pairs = [(a, b) for a, b in found.overlaps if 0 != stored[a] != stored[b] != 0]
    if pairs:
        names = [f"{found.segments[a].name} and {found.segments[b].name}" for a, b in pairs]
        words["classes"] = _apart(file)
        example = f"{file.name}: {text.some(names, 5, '; ')}"
        context.findings.add("segments_overlap", example, words=words)


def _apart(file: Segmented) -> str:
    """`classes` for a file's segments, without each that overlaps one before it."""
    kept: list[int] = []
    pairs = {(file.indices[one], file.indices[other]) for one, other in file.segmentation.overlaps}
    for index in sorted(set(file.indices) - {0}):
        if not any((index, other) in pairs or (other, index) in pairs for other in kept):
            kept.append(index)
    return json.dumps([BACKGROUND, *(file.names_of(n)[0] for n in kept)], ensure_ascii=False)
