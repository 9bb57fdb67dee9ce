"""The result of `packer diff` as text for people."""

from collections import Counter
from collections.abc import Iterator

from packer.commands.display import Data, numbers, one_line, table


def compared(result: Data) -> Iterator[str]:
    def changes(group: Data, prefix: str = "") -> Iterator[tuple[str, str]]:
        for key, sides in group.items():
            if sides.keys() != {"a", "b"}:
                yield from changes(sides, f"{key}.")
            elif key != "statistics":
                yield f"{prefix}{key}", " -> ".join(_short(sides[side]) for side in "ab")

    if result["identical"]:
        yield "The packs are identical."
    for group in ("settings", "fields", "classes"):
        if rows := list(changes(result[group])):
            yield f"{group.capitalize()}, A -> B:"
            yield from table(rows[:40])
            yield from [f"  and {len(rows) - 40:,} more"] * (len(rows) > 40)
    yield "Samples: {a:,} in A, {b:,} in B, {both:,} in both".format(**result["samples"])
    what = ", ".join(f"{name} in {count:,}" for name, count in result["changed_fields"].items())
    for key, title in [
        ("only_a", "only in A"),
        ("only_b", "only in B"),
        ("changed", f"differ ({what})"),
    ]:
        if result[key]:
            yield one_line(
                f"  {len(result[key]):,} {title}, such as {', '.join(result['names'][key][:5])}"
            )
    if replaced := result["replaced"]:
        counts = Counter(name for pair in replaced for name in pair["fields"])
        what = ", ".join(f"{name} in {count:,}" for name, count in counts.items())
        yield one_line(
            f"  {len(replaced):,} of these in both by name, but with other values, such as "
            f"{', '.join(result['names']['replaced'][:5])} ({what})"
        )
    moved = [pair for pair in result["changed"] + replaced if pair.get("geometry")]
    if moved:
        yield f"Geometry of {len(moved):,} volume(s), A -> B:"
        yield from table([
            (f"sample {pair['a']}", *row)
            for pair in moved[:5]
            for row in changes(pair["geometry"])
        ])  # fmt: skip


def _short(value: object) -> str:
    if isinstance(value, dict):
        value = value.get("kind") or {key: item for key, item in value.items() if item}
    return "none" if value is None else numbers(value)[:120]
