"""The `pairs` source: two or more pictures a sample, matched by name, position or order."""

from pathlib import Path

import numpy as np

from packer.findings import Note
from packer.recipe.keys import Pairs
from packer.sources.context import SourceContext
from packer.sources.paths.pattern import Match
from packer.sources.pictures import alignment, exif_pairs, members, segment_files, segment_pairs
from packer.sources.pictures.pair_matching import Half, Matcher
from packer.sources.pictures.slices import ListedPicture, same_place
from packer.sources.segmented import MaskSlice
from packer.sources.source import Source, SourcePicture
from reader.format.pairs import covered_size


def read(source: Pairs, context: SourceContext) -> Source:
    root = context.folder(source.root, "root")
    files = {
        name: members.files_of(root, name, written, context)
        for name, written in source.members.items()
    }
    kinds = {name: context.field_keys(name).specific.kind for name in files}
    model = min(files, key=lambda name: kinds[name] != "image")
    matcher = Matcher(members.shared_parts(files.values()), context)
    files, drawn, segments = segment_files.split(
        files, {n: n for n in files}, source, root, context
    )
    found = {name: _halves(root, name, matches, context) for name, matches in files.items()}
    if drawn:
        keyed = segment_pairs.keyed(found, drawn, source.match, model, matcher, context)
    else:
        keyed = matcher.keyed(found, source.match, model)
    keys = members.complete(keyed, files, matcher, source.match, root, context)
    fields, records, classes = members.described(source, keyed, keys, context)
    keys, records = keys[: context.recipe.limit], records[: context.recipe.limit]
    pictures: dict[str, list[SourcePicture]] = {member: [] for member in keyed}
    for row, key in enumerate(keys):
        note = context.findings.about(row)
        for member, halves in keyed.items():
            pictures[member].append(_aligned(halves[key].item, keyed[model][key].item, note))
    exif_pairs.turn_partners(pictures, kinds, context)
    for row, sample in enumerate(zip(*pictures.values(), strict=True)):
        _check_sizes({picture.size for picture in sample}, context.findings.about(row))
    return Source(pictures, fields, records, classes=classes or segments)


def _halves(root: Path, member: str, files: list[Match], context: SourceContext) -> list[Half]:
    items = members.pictures_of(root, member, files, context)
    return [Half(item, files[item.file_number]) for item in items]


def _aligned(item: ListedPicture, model: ListedPicture, note: Note) -> SourcePicture:
    """A member's picture, turned to lie on the model's if both say where they lie."""
    picture, planes = item.picture, (item.picture.header.planes, model.picture.header.planes)
    if item is model or (isinstance(picture, MaskSlice) and not planes[0]):
        return picture
    slices = picture.header.format == model.picture.header.format == "dicom"
    if item.position is not None and model.position is not None and (all(planes) or slices):
        distance = alignment.ParallelSlices([model]).nearest(item)[1]
        laid = alignment.laid_on(picture, model.picture) if all(planes) else picture
        if distance > same_place(model.picture):
            note("pair_misaligned", f"{picture.name} is {distance:.3g} mm off the slice")
        elif laid is None:
            note("pair_misaligned", f"{picture.name} covers another region")
        picture = laid or picture
        if picture.orientation != item.picture.orientation or picture.frame != item.slice:
            for one in (picture, model.picture):
                for code, detail in one.header.doubts:
                    if code == "forms_mirrored":
                        note(code, f"{one.name}: {detail}")
    if any(planes) and not all(planes):
        placed, unplaced = (picture, model.picture) if planes[0] else (model.picture, picture)
        if unplaced.header.frames:  # a plain picture was drawn on the slice as it is shown
            note(alignment.unplaced_code(unplaced.header, placed.header), unplaced.name)
    return picture


def _check_sizes(sizes: set[tuple[int, int]], note: Note) -> None:
    small, *others = sorted(sizes)
    if others:
        covered = [covered_size(size, small) for size in others]
        whole = all((large == large[0] // small[0] * np.array(small)).all() for large in covered)
        shown = " and ".join(f"{height}x{width}" for height, width in [small, *others])
        note("pair_scaled" if whole else "pair_unequal", shown)
