"""The rows of a JSON lines file: an object on each line."""

import io
import json

from packer.errors import Unreadable
from packer.files.locators import Locator, read_text
from packer.sources.tables.rows import Cell, TableRows, columns_of
from reader.errors import PackError


def read_json_lines(file: Locator, name: str) -> TableRows:
    content = read_text(file)
    places: list[str] = []
    records, problems = [], {}
    for number, line in enumerate(io.StringIO(content, newline=None), 1):
        if not line.strip():
            continue
        try:
            record = parse_json(line)
            if not isinstance(record, dict):
                raise Unreadable("it is not a JSON object")
        except Unreadable as error:
            record, problems[len(places)] = {}, f"{error}; write one whole object on each line"
        records.append(record)
        places.append(f"{name}:{number}")
    if problems and not any(records):
        row = min(problems)
        raise PackError(f"{places[row]}: {problems[row]}")
    return TableRows(name, places, columns_of(records), problems)


def parse_json(content: str) -> Cell:
    try:
        return json.loads(content)
    except (ValueError, RecursionError) as error:
        raise Unreadable(f"it is not valid JSON ({getattr(error, 'msg', error)})") from None
