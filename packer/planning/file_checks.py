"""Findings that follow from a field's headers and its keys, with nothing decoded."""

import struct
from collections.abc import Iterable, Iterator, Sequence

from packer.findings import Findings
from packer.formats import polarity
from packer.formats.interface import Doubt, Header
from packer.planning.field_plan import FieldPlan
from packer.recipe.field_keys import FieldKeys
from packer.sources.pictures import segment_names
from packer.sources.segmented import Segmented
from packer.sources.source import SourcePicture
from packer.sources.volume import files_of

# A recipe that gives one of these keys has made its choice.
_SETTLED_BY = {
    "alpha_dropped": ["channels"],
    "alpha_unused": ["channels"],
    "axes_assumed": ["channels"],
    "volume_assumed": ["channels"],
    "channels_unused": ["channels"],
    "nodata_kept": ["padding"],
    "nodata_zero": ["padding"],
    "mask_in_alpha": ["channels"],
    "mask_lossy": ["threshold"],
    "mask_stretched": ["map", "threshold"],
    "mask_white_is_zero": ["map", "threshold"],
}
_STRAYS = 0.01  # of a field: fewer drawings in alpha than this are strays among photos


class FileChecks:
    """Give `check` a field's pictures, at once or a few at a time."""

    def __init__(self, keys: FieldKeys, plan: FieldPlan, findings: Findings) -> None:
        self.keys, self.plan, self._findings = keys, plan, findings
        self._settled = {code for code, by in _SETTLED_BY.items() if any(map(keys.given, by))}
        if plan.names or plan.request.alpha:  # as the like pack has them
            self._settled |= {"channels_unused", "mask_in_alpha"}
        if plan.volume:
            self._settled |= {"axes_assumed", "volume_assumed"}
        else:  # slices are neither turned nor interpolated
            self._settled |= {"forms_mirrored"}
        self._indices: dict[int, tuple[int, str]] = {}  # by colour, with the first file to use it
        self._colours: dict[int, tuple[int, str]] = {}  # by index

    def check(self, pictures: Sequence[SourcePicture]) -> None:
        headers = {picture.name: picture.header for picture in files_of(pictures)}
        drawings = sum(header.alpha_draws for header in headers.values()) >= _STRAYS * len(headers)
        for name, header in headers.items():
            doubts = (
                self._of_mask(name, header)
                if self.plan.kind == "mask"
                else self._of_image(header, drawings)
            )
            self._add(name, (*header.doubts, *doubts))
        if self.plan.kind == "mask" and not self.keys.given("threshold"):
            # Only `pairs` and `volumes` match segments by name.
            plain = (one for one in files_of(pictures) if not isinstance(one, Segmented))
            files = [one for one in plain if one.header.segmentation and not one.frame]
            for conflict in segment_names.conflicts(files):
                self._findings.add("segments_differ", conflict, words={"field": self.keys.name})
        negatives = {
            name: header for name, header in headers.items() if polarity.is_negative(header)
        }
        if self.plan.kind == "image" and len(negatives) < len(headers):
            for name, header in negatives.items():
                if header.padded and header.ends is None:
                    self._add(name, [Doubt("polarity_padded")])

    def _add(self, name: str, doubts: Iterable[Doubt]) -> None:
        for code, detail in doubts:
            if code not in self._settled:
                example = f"{name}: {detail}" if detail else name
                self._findings.add(code, example, words={"field": self.keys.name})

    def _of_image(self, header: Header, drawings: bool) -> Iterator[Doubt]:
        kept = self.plan.names or (self.plan.request.alpha and self.plan.channels > header.channels)
        if header.alpha_shows and not kept:
            yield Doubt("alpha_dropped" if drawings and header.alpha_draws else "alpha_unused")
        if header.nodata is not None:
            black = header.nodata == 0 and header.dtype.startswith("uint")
            yield Doubt("nodata_zero" if black else "nodata_kept", f"{header.nodata:g}")
        if header.is_turned:
            yield Doubt("polarity_mixed")

    def _of_mask(self, name: str, header: Header) -> Iterator[Doubt]:
        applies = {
            "mask_lossy": header.lossy,
            "mask_in_alpha": header.alpha_divides,
            "mask_stretched": header.keeps_numbers,
            "mask_white_is_zero": header.white_is_zero,
        }
        yield from (Doubt(code) for code, does in applies.items() if does)
        conflicts = []
        for colour, index in struct.iter_unpack("<ii", header.colours):
            earlier, other = self._indices.setdefault(colour, (index, name))
            if earlier != index:
                conflicts.append(f"#{colour:06x} is {index}, but {earlier} in {other}")
            earlier, other = self._colours.setdefault(index, (colour, name))
            if earlier != colour:
                conflicts.append(f"{index} is #{colour:06x}, but #{earlier:06x} in {other}")
        if conflicts and not (self.plan.alpha or self.plan.colours):
            yield Doubt("mask_palettes_differ", conflicts[0])
