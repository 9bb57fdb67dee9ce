"""Does as a stop advises."""

import re

from ruamel.yaml import YAML


def following(stop, remedy):
    """The keys that a stop's remedy says to write."""
    lines = re.findall(r"`(\w+: [^`]*)`", stop.action.splitlines()[remedy])
    return YAML(typ="safe").load("\n".join(lines))
