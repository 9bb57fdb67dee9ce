"""The result of `packer duplicates` as text for people."""

from collections.abc import Iterator

from packer.commands.display import Data, one_line, table
from packer.text import counted


def found(result: Data) -> Iterator[str]:
    pairs, totals = result["pairs"], result["samples"]
    if not pairs:
        yield "No duplicates."
    elif len(totals) == 1:
        involved = len({index for pair in pairs for index in pair})
        yield f"{counted(len(pairs), 'pair')}, among {involved:,} of {totals[0]:,} samples:"
    else:
        a, b = (len(set(side)) for side in zip(*pairs, strict=True))
        yield (
            f"{counted(len(pairs), 'pair')}, between {a:,} of {counted(totals[0], 'sample')} "
            f"in the first pack and {b:,} of {totals[1]:,} in the second:"
        )
    rows = []
    for pair, names, fields in zip(pairs, result["names"], result["fields"], strict=False):
        members = ["" if field == "image" else f" ({field})" for field in fields]
        rows.append([pair[0], names[0] + members[0], pair[1], names[1] + members[1]])
    yield from table(rows)
    if len(pairs) > len(rows):
        yield f"  and {len(pairs) - len(rows):,} more; --json lists them all"
    if flat := sum(result["flat"]):
        yield f"Left out: {counted(flat, 'flat picture')}, with nothing to compare."
    if result["output"]:
        yield one_line(f"Wrote {result['output']}, showing {counted(result['drawn'], 'pair')}")
