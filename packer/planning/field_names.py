"""What a pixel field's name, and the names of its files, say that it holds."""

import os
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from packer.findings import Findings
from packer.formats.interface import Header
from packer.recipe.field_keys import FieldKeys
from packer.sources.paths.splits import words
from packer.sources.source import SourcePicture

_MEANINGS = {
    "mask": r"[a-z]*masks?|(mask|seg|label|class|tri)maps?|seg(m|ment|mentation)?s?|semseg|"
    r"labels?|lbls?|ann(o|ot|otation)?s?|semantics?|panoptic|instances?|parsing",
    "target": r"gts?|(ground)?truths?|targets?|y|class(es)?",  # a mask, or a photo to restore
    "flow": r"(optical)?flows?",
    "depth": r"depth(map)?s?",
    "disparity": r"disps?|disparity(maps?)?|disparities",
}
_NAMES_READ = 32


class Said(NamedTuple):
    """Keys of `_MEANINGS`."""

    by_name: set[str]
    by_files: set[str]

    @property
    def meanings(self) -> set[str]:
        return self.by_name | self.by_files


def said_of(name: str, fields: Mapping[str, Sequence[SourcePicture]]) -> Said:
    """Words that the files of all fields share name the data set, and are passed over."""
    in_files = {key: _words_in_all(pictures) for key, pictures in fields.items()}
    shared = set.intersection(*in_files.values()) if len(fields) > 1 else set()
    return Said(_meanings(words(name)), _meanings(in_files[name] - shared))


def _words_in_all(pictures: Sequence[SourcePicture]) -> set[str]:
    return set.intersection(
        *(
            words(f"{os.path.basename(os.path.dirname(picture.location))}/{picture.name}")
            for picture in pictures[:: len(pictures) // _NAMES_READ + 1]
        )
    )


def _meanings(found: set[str]) -> set[str]:
    return {key for key, pattern in _MEANINGS.items() for w in found if re.fullmatch(pattern, w)}


def check_dense(keys: FieldKeys, said: Said, header: Header, findings: Findings) -> None:
    """Adds the stops for a flow, depth or disparity that is declared as something else."""
    name = keys.name
    if keys.specific.kind == "depth" and any("disparity" in m and "depth" not in m for m in said):
        findings.add("disparity_as_depth", name, words={"field": name})
    if keys.may_be_mistaken and not isinstance(keys.get("channels", shared=False), str):
        for kind in ("flow", "depth", "disparity"):
            if kind in said.meanings and _can_hold(kind, header, keys):
                findings.add("dense_as_image", name, words={"field": name, "kind": kind})
                return


def _can_hold(kind: str, header: Header, keys: FieldKeys) -> bool:
    """An 8-bit file is mostly a view for the eye, which is a picture."""
    if kind == "flow":
        return is_coded_flow(header) or ("float" in header.dtype and header.channels > 1)
    if header.dtype == "uint8":
        return header.channels == 1 and bool(keys.get("resize"))
    return header.channels == 1 or header.format == "exr"


def is_coded_flow(header: Header) -> bool:
    """Whether a flow in this file counts steps from 2**15, as KITTI's does."""
    return (header.channels, header.dtype) == (3, "uint16")


def in_kitti_layout(picture: SourcePicture) -> bool:
    """KITTI and HD1K keep their flows in folders of these names."""
    return bool(re.search(r"(^|[/\\])flow_(occ|noc)[/\\]", picture.location))
