"""What the build lends a source: the recipe, file headers, and a place for its complaints."""

import dataclasses
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from msgspec.structs import replace

from packer import formats, text
from packer.errors import RecipeError
from packer.files.locators import Locator
from packer.findings import Findings
from packer.formats import polarity
from packer.formats.axes import as_asked, as_flow
from packer.formats.interface import Header
from packer.recipe.field_keys import FieldKeys
from packer.recipe.keys import FieldSettings, FolderKeys, Recipe
from packer.recipe.origin import RecipeOrigin
from packer.sources.labels import spelling
from packer.sources.pictures.probing import ProbeFailure, ProbeFiles, remembering
from reader.errors import PackError
from reader.format.manifest import Manifest

K = TypeVar("K")


@dataclass
class SourceContext:
    recipe: Recipe
    origin: RecipeOrigin
    like: Manifest | None
    probe: ProbeFiles
    findings: Findings = field(default_factory=Findings)  # rows are the source's samples
    rejected: dict[str, str] = field(default_factory=dict)  # each message, and its file's name
    # Values for recipe keys that the data or `like` decide, such as `spacing: median`.
    resolved: dict[str, object] = field(default_factory=dict)
    versions: set[str] = field(default_factory=set)  # of its decoders and source, if above 1

    @classmethod
    def without_recipe(cls) -> "SourceContext":
        """For a search whose findings are no part of a build."""
        return cls(Recipe(source=FolderKeys()), RecipeOrigin(), None, lambda files: [])

    def aside(self) -> "SourceContext":
        """For a look at another split, whose faults are no matter of this build."""
        return dataclasses.replace(self, findings=Findings(), rejected={})

    def remember_headers(self) -> None:
        """From now on a file is read once, however many fields ask about it."""
        self.probe = remembering(self.probe)

    def folder(self, written: str, key: str) -> Path:
        """The folder that the source's `key` names. It must exist."""
        return self.origin.existing(written, ("source", key), folder=True)

    def file(self, written: str, key: str) -> Path:
        return self.origin.existing(written, ("source", key), folder=False)

    def field_keys(self, field: str) -> FieldKeys:
        return FieldKeys(field, self.recipe, self.recipe.fields.get(field, FieldSettings()))

    def headers(
        self, files: Sequence[Locator], field: str, volumes: bool = False
    ) -> list[Header | ProbeFailure]:
        """Each file's header, or why it cannot serve the pixel field `field`.

        `volumes` says that the field holds whole volumes, which may have a fourth axis, or
        segmentations, which the caller lays on their scans.
        """
        like = self.like.stored_fields.get(field) if self.like else None
        keys = self.field_keys(field)
        settings = keys.specific
        wanted, pads = keys.channels(like), keys.get("padding", "keep") != "keep"
        names = wanted if isinstance(wanted, tuple) else ()

        def serving(header: Header | ProbeFailure) -> Header | ProbeFailure:
            if isinstance(header, ProbeFailure):
                return header
            if settings.kind == "flow" and not volumes:
                header = as_flow(header)
            if formats.needs_volumes(header) and not volumes:
                shape = (header.channels, header.frames, *header.size)
                return ProbeFailure(
                    f"it is not one gray volume (its channels, slices, rows and columns are "
                    f"{shape}); use the source type: volumes, or split it first"
                )
            drawn = header.segmentation and header.format == "dicom"
            if drawn and settings.kind == "mask" and not volumes:
                return ProbeFailure("it is a DICOM SEG; use the source type: pairs or volumes")
            if header.format == "flo" and settings.kind != "flow":
                return ProbeFailure("it holds optical flow; give its field kind: flow", False)
            if header.format == "dpt" and settings.kind == "flow":
                return ProbeFailure("it holds one value for each pixel: a depth, or half a flow")
            if header.stretched and settings.kind != "image" and not settings.colors:
                header = _as_numbers(header, settings)
            if header.ends is not None and (settings.kind != "image" or (header.padded and pads)):
                header = replace(header, ends=None)  # classes and padding must not be inverted
            if like:
                header = polarity.turned(header, like.display == "inverted")
            return _with_channels(as_asked(header, wanted, like), names)

        headers = list(map(serving, self.probe(files)))
        if settings.kind != "mask":
            headers = _without_segmentations(headers)
        if any(isinstance(h, Header) and h.keeps_numbers for h in headers):
            return [_as_0_and_1(header, settings) for header in headers]
        return headers

    def reject(self, name: str, reason: str) -> None:
        """A file cannot be read or matched. The source goes on, so that all can be listed."""
        self.rejected[f"{name}: {reason}"] = name

    def report_rejected(self, usable: bool) -> None:
        problems = list(self.rejected)
        if problems and (self.recipe.on_error == "stop" or not usable):
            files, listed = text.counted(len(problems), "file"), text.some(problems, 20, "\n  ")
            advice = (
                "Correct that, or set on_error: skip"
                if usable
                else "No sample is left: check the source"
            )
            raise PackError(f"{files} cannot be used:\n  {listed}\n{advice}.")
        for problem in problems:
            self.findings.add("file_skipped", problem)

    def labels_like(self, classes: dict[K, tuple[int, str]], used: set[K]) -> dict[K, int]:
        """For each class, given as (label, name), its label in the `like` pack."""
        theirs = self.like.classes if self.like else {}
        by_name = {name: label for label, name in reversed(theirs.items())}
        names = {name for key, (_, name) in classes.items() if key in used}
        by_name |= {ours: by_name[name] for ours, name in self.respelled(names, by_name).items()}
        labels = {
            key: label if theirs.get(label) == name else by_name[name]
            for key, (label, name) in classes.items()
            if name in by_name
        }
        if unknown := [classes[key][1] for key in classes if key in used and key not in labels]:
            near = spelling.near_miss(unknown, by_name)
            advice = f"{near}, so rename it or" if near else ";"
            raise RecipeError(
                f"that pack has no class {text.some(unknown)}{advice} leave those samples out",
                ["like"],
            )
        return labels

    def respelled(self, names: Collection[str], known: Collection[str]) -> dict[str, str]:
        """As `spelling.respelled`, with a note for each."""
        spelt = spelling.respelled(names, known)
        for ours, theirs in spelt.items():
            self.findings.add("class_respelled", f"{ours!r} as {theirs!r}")
        return spelt


def _without_segmentations(headers: list[Header | ProbeFailure]) -> list[Header | ProbeFailure]:
    """A DICOM SEG often lies among the slices that it was drawn on."""
    drawn = [isinstance(h, Header) and h.format == "dicom" and h.segmentation for h in headers]
    if sum(map(bool, drawn)) == sum(isinstance(header, Header) for header in headers):
        return headers
    stray = ProbeFailure("it is a segmentation, for a field of kind: mask", False, known_stray=True)
    return [stray if is_one else header for header, is_one in zip(headers, drawn, strict=True)]


def _as_numbers(header: Header, settings: FieldSettings) -> Header:
    """2 or 4 bits keep their numbers, unless the recipe speaks of them as they are shown."""
    step = header.stretched
    shown = [value for value in settings.map if value % step == 0]
    if max([*shown, settings.threshold or 0]) > 255 // step:
        return replace(header, rescale=(step, 0))
    return replace(header, keeps_numbers=True)


def _as_0_and_1(header: Header | ProbeFailure, settings: FieldSettings) -> Header | ProbeFailure:
    """Beside masks that keep their numbers, one of 1 bit does too."""
    if isinstance(header, ProbeFailure) or not header.one_bit or 255 in settings.map:
        return header
    return replace(header, rescale=(1 / 255, 0), keeps_numbers=True)


def _with_channels(header: Header, names: Sequence[str]) -> Header | ProbeFailure:
    missing = [name for name in names if name not in (header.named or ())]
    if not missing and (names or header.channels):
        return header
    lacks = f"channel {text.some(missing)}" if names else "plain R, G, B or Y channel"
    choice = f"; set channels to a list of some of these: {text.some([*(header.named or ())], 60)}"
    return ProbeFailure(
        f"it has no {lacks}{choice if header.named else '; only EXR has named channels'}"
    )
