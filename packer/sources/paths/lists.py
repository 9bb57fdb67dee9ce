"""Names that a recipe lists itself, or in a text file with one a line."""

from collections.abc import Iterable

from packer import text
from packer.files.locators import locate, read_bytes
from packer.recipe.yaml_parsing import KeyPath
from packer.sources.context import SourceContext


def names_listed(given: str | Iterable[str], key: KeyPath, context: SourceContext) -> list[str]:
    if not isinstance(given, str):
        return list(given)
    path = context.origin.existing(given, key, folder=False)
    lines = text.decode(read_bytes(locate(path)), str(path)).splitlines()
    return [line.strip() for line in lines if line.strip()]
