"""The words that stand with a sample's picture: its name, and its fields of text."""

from collections.abc import Mapping

import numpy as np

from packer.commands.look.scene import Sample
from packer.pipeline.identities import name_of
from reader.format.manifest import Field
from reader.store.store import Store

_NAMES = ("path", "key", "series", "image_id", "label")  # the title has these
_CAPTIONS = ("caption", "captions", "text", "txt")
_MOST_FIELDS = 4


def title_of(store: Store, index: int) -> str:
    """Such as "cat/1.png", "head.dcm #12" or "walk.mp4 #12, 0.4 s"."""
    timed = {"series", "slice", "time"} <= store.fields.keys()
    names = (name for name in store.fields if name in ("key", "slice") or name.endswith("_path"))
    name = _lone_case({name: store.value(name, index) for name in names}) or name_of(store, index)
    return name + (_seconds(store.value("time", index)) if timed else "")


def title_in(sample: Sample) -> str:
    """The same for a sample of a dataset or a batch."""
    if {"path", "series", "slice"} <= sample.keys():
        return f"{_name_in(sample)} #{sample['slice']}{_seconds(sample.get('time'))}"
    return _lone_case(sample) or _name_in(sample)


def _lone_case(sample: Sample) -> str:
    """The key of a recipe's only case is ".", or a slice's number. Its file says more."""
    key, number = sample.get("key"), str(sample.get("slice"))
    if not isinstance(key, str) or key not in (".", number):
        return ""
    paths = (path for name, path in sample.items() if str(name).endswith("_path"))
    path = next((path for path in paths if isinstance(path, str) and path != "."), "")
    return f"{path} #{number}" if path and key == number else path


def _name_in(sample: Sample) -> str:
    return str(sample.get("path", sample.get("anchor_path", sample.get("key", ""))))


def _seconds(time: object) -> str:
    if np.ndim(value := np.asarray(time)) or value.dtype.kind != "f":
        return ""
    return f", {np.format_float_positional(float(value), 3, trim='-')} s"


def texts_in(sample: Sample, fields: Mapping[str, Field]) -> list[str]:
    """A line for each of the first fields of text, but for those that repeat a part of the path.

    Captions come first, and need no name.
    """
    lines, title = [], f"/{_name_in(sample)}/"
    for name in sorted(sample, key=lambda name: name not in _CAPTIONS):
        if name in _NAMES or str(name).endswith("_path"):
            continue
        if name in fields and fields[name].per_instance:
            continue
        values = sample[name] if isinstance(sample[name], list | tuple) else [sample[name]]
        if texts := [one for one in values if isinstance(one, str) and one.strip()]:
            words = " ".join(texts[0].split())
            words += f" (1 of {len(texts):,})" * (len(texts) > 1)
            if name in _CAPTIONS:
                lines.append(words)
            elif f"/{words}/" not in title and f"/{words}." not in title:
                lines.append(f"{name}: {words}")
    return lines[:_MOST_FIELDS]
