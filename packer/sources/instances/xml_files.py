"""Parses XML that may come from anywhere."""

import re
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from packer import text
from reader.errors import PackError

_DECLARED = re.compile(rb"""\s*<\?xml[^>]*encoding\s*=\s*["'](?!utf)([\w.-]+)""", re.IGNORECASE)


def parse(data: bytes, where: str) -> Element:
    """Tags are in lower case, and have no namespace and no attributes. Entities are refused."""
    parser, builder = expat.ParserCreate(), TreeBuilder()

    def refuse(name: str, *_: object) -> None:
        raise PackError(
            f"{where}:{parser.CurrentLineNumber}: it has the entity {name}, and entities are "
            "not expanded; write the text out and remove the DOCTYPE"
        )

    parser.EntityDeclHandler = parser.SkippedEntityHandler = refuse
    parser.StartElementHandler = lambda tag, _: builder.start(_plain(tag), {})
    parser.EndElementHandler = lambda tag: builder.end(_plain(tag))
    parser.CharacterDataHandler = builder.data
    try:
        parser.Parse(_decoded(data, where).lstrip(), True)
    except expat.ExpatError as error:
        problem = expat.ErrorString(error.code)
        raise PackError(f"{where}:{error.lineno}: not valid XML ({problem}); correct it") from None
    return builder.close()


def _plain(tag: str) -> str:
    return tag.rpartition(":")[2].lower()


def _decoded(data: bytes, where: str) -> str:
    """expat itself reads no encoding such as GBK or Shift JIS."""
    if not (declared := _DECLARED.match(data)):
        return text.decode(data, where)
    try:
        return data.decode(declared[1].decode())
    except (LookupError, UnicodeError):
        raise PackError(
            f"{where}:1: it cannot be read as {declared[1].decode()}; save the file as UTF-8"
        ) from None
