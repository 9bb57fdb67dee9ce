"""Finds that a rebuild would number the classes otherwise, under the models already trained."""

import json
import re
from itertools import count

from packer.findings import Findings
from packer.planning.field_plan import MASK_PADDING
from packer.recipe.instance_keys import InstanceKeys
from packer.recipe.keys import Pairs, Recipe, Volumes
from packer.sources.labels.spelling import respelled
from reader.format.manifest import Finding, Manifest

_NUMBERING = ("labels", "first_label", "categories", "label", "separator")
_PLAIN = re.compile(r"(?!(?i:true|false|null|yes|no|on|off|y|n)$)[A-Za-z][\w -]*(?<! )")


def moves(before: dict[int, str], now: dict[int, str]) -> list[str]:
    labels = {name: label for label, name in now.items()}
    return [
        f"{name} from {label} to {labels[name]}"
        for label, name in before.items()
        if name in labels and now.get(label) != name
    ]


def moved_labels(
    earlier: Manifest, recipe: Recipe, keys: dict[str, object], classes: dict[int, str]
) -> list[Finding]:
    """`keys` are the source's, as a manifest records them. Numbers that a recipe asks for stand."""
    source, before, findings = recipe.source, earlier.classes, Findings()
    listed = any(getattr(source, key, None) for key in ("classes", "names"))
    listed = listed or any(field.classes for field in recipe.fields.values())
    changed = any(keys.get(k) != earlier.settings["source"].get(k) for k in ("type", *_NUMBERING))
    if listed or changed or recipe.like or isinstance(keys.get("labels"), dict):
        return []
    known = set(before.values())
    if segments := isinstance(source, Pairs | Volumes) and "label" not in earlier.fields:
        spelt = respelled(classes.values(), known)  # a class is spelt as in its first file
        classes = {label: spelt.get(name, name) for label, name in classes.items()}
    new = [name for name in dict.fromkeys(classes.values()) if name not in known]
    kept = before | dict(enumerate(new, max(before, default=-1) + 1))
    if segments:  # whose `classes` may not name one that no file has
        free = (label for label in count(max(before, default=0) + 1) if label != MASK_PADDING)
        kept = {label: name for label, name in before.items() if name in classes.values()}
        kept |= dict(zip(free, new, strict=False))
    if isinstance(source, InstanceKeys):
        names = set(classes.values())
        pairs = (f"{_quoted(name)}: {label}" for label, name in kept.items() if name in names)
        words = {"key": "labels", "names": f"{{{', '.join(pairs)}}}"}
    elif list(kept) == list(range(len(kept))):
        words = {"key": "classes", "names": f"[{', '.join(map(_quoted, kept.values()))}]"}
    else:
        pairs = (f"{label}: {_quoted(name)}" for label, name in kept.items())
        words = {"key": "classes", "names": f"{{{', '.join(pairs)}}}"}
    for move in moves(before, classes):
        findings.add("labels_moved", move, words=words)
    return findings.listed(str)


def _quoted(name: str) -> str:
    return name if _PLAIN.fullmatch(name) else json.dumps(name, ensure_ascii=False)
