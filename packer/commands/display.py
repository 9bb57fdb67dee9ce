"""The commands' results as text for people."""

from collections.abc import Iterator, Sequence
from typing import Any

from packer import text
from packer.text import counted

Data = dict[str, Any]
_SHOWN = 12
_USES = {
    "standard": ("divisor", "mean", "std"),
    "minmax": ("range_from", "to"),
    "window": ("window",),
    "log1p": (),
}


def table(rows: Sequence[Sequence[object]]) -> Iterator[str]:
    cells = [[one_line(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        yield "  " + "  ".join(c.ljust(w) for c, w in zip(row, widths, strict=True)).rstrip()


def one_line(value: object) -> str:
    return text.printable(str(value)).replace("\n", "\\n")


def numbers(values: Any) -> str:
    if isinstance(values, list | tuple):
        return f"[{', '.join(map(numbers, values))}]"
    return f"{values:.6g}" if isinstance(values, float) else str(values)


def shape(sides: Sequence[int | None]) -> str:
    return "x".join("*" if side is None else str(side) for side in sides)


def findings(found: Sequence[Data]) -> Iterator[str]:
    yield "Findings:" if found else "No findings."
    for finding in found:
        what = f"{finding['message']}: {finding['count']:,}"
        yield f"  {finding['level']} {finding['code']}: {what} ({finding['action']})"
        yield from (f"      {one_line(example)}" for example in finding["examples"][:3])


def built(result: Data) -> Iterator[str]:
    counts = f"{counted(result['samples'], 'sample')} in {counted(result['shards'], 'shard')}"
    if result["dry_run"]:
        estimate = text.size(result["estimated_bytes"])
        yield f"Would write {result['output']}: {counts}, about {estimate}"
        needed, free = result["needed_bytes"], result["free_bytes"]
        short = ": not enough" if needed > free else ""
        yield f"{text.size(needed)} still to write, {text.size(free)} free{short}"
        yield f"{counted(result['images_to_decode'], 'image')} to decode"
        yield "Pixels and masks were not decoded, so the build may find more."
    else:
        yield f"Built {result['output']}: {counts}, {text.size(result['bytes'])}"
        copied = f", {result['images_copied']:,} copied" * bool(result["images_copied"])
        reasons = one_line("; ".join(result["reasons"]))
        yield f"{counted(result['images_decoded'], 'image')} decoded{copied}: {reasons}"
        if result["cleanable_bytes"]:
            yield f"packer clean would free {text.size(result['cleanable_bytes'])}"
    if dropped := one_line(text.some(result["dropped_columns"])):
        yield f"--overwrite drops the added columns: {dropped}"
    if result.get("advice"):
        yield result["advice"]
    yield from findings(result["findings"])


def fields(pack: Data) -> Iterator[str]:
    yield "Fields (* varies by sample):"
    yield from table([
        (name, f["kind"], f["dtype"], shape(f["shape"]), f["storage"].replace("column", ""))
        for name, f in pack["fields"].items()
    ])  # fmt: skip
    for name, field in pack["fields"].items():
        if seen := field["statistics"]:
            if field["kind"] == "mask":  # a mean of indices says nothing
                seen = {key: seen[key] for key in ("min", "max")}
            yield f"{one_line(name)} values: {_described(seen)}"
        if name in pack["unknown"]:
            yield f"{one_line(name)} vectors: {100 * pack['unknown'][name]:.3g}% unknown"
        if how := field["normalize"]:
            yield f"{one_line(name)} normalization: {_normalization(how)}"
    if volumes := pack["volumes"]:
        yield "Volumes (along D, H and W):"
        spreads = [("voxels", volumes["size"]), ("spacing in mm", volumes["spacing"])]
        counts = (f"{letters} ({count:,})" for letters, count in volumes["orientations"].items())
        yield from table([
            *((title, _spread(spread)) for title, spread in spreads),
            ("orientation", ", ".join(counts)),
        ])  # fmt: skip


def _normalization(how: Data) -> str:
    if how["method"] != "zscore":
        return _described({key: how[key] for key in ("method", *_USES[how["method"]]) if how[key]})
    whose = "the masks' foreground" if how["measured"] else "each volume itself"
    words = f"method zscore, by the mean and std of {whose}"
    if "percentiles" in how:
        words += ", clipped to its percentiles {:g} and {:g}".format(*how["percentiles"])
    measured = {key: how[key] for key in ("mean", "std", "clip") if key in how}
    return f"{words}: {_described(measured)}" if how["measured"] else words


def _spread(spread: Data) -> str:
    low, median, high = (" x ".join(map(numbers, spread[key])) for key in ("min", "median", "max"))
    return low if low == high else f"{low} to {high}, median {median}"


def overview(pack: Data) -> Iterator[str]:
    videos = pack["videos"]
    samples = counted(pack["samples"], "sample")
    samples += f" from {counted(videos['count'], 'video')}" if videos else ""
    yield f"{pack['path']}: {samples}, {text.size(pack['bytes'])}"
    yield f"Pack id {pack['pack_id']}, format version {pack['format_version']}"
    yield from fields(pack)
    if pack["classes"]:
        counts = pack["class_counts"]
        common = sorted(pack["classes"], key=lambda label: -counts.get(label, 0))[:_SHOWN]
        kinds = {field["kind"] for field in pack["fields"].values()}
        unit = "voxels" if pack["volumes"] else "pixels"
        what = unit if "mask" in kinds and "label" not in kinds else "count"
        columns, heads = [counts], f"label, name and {what}"
        if videos and videos["class_counts"]:
            columns, heads = [counts, videos["class_counts"]], f"label, name, {what} and videos"
        yield f"Classes ({len(pack['classes']):,}; {heads} of the most common):"
        yield from table([
            (n, pack["classes"][n], *(f"{column.get(n, 0):,}" for column in columns))
            for n in common
        ])  # fmt: skip
    for title, shards in (("Shards", pack["shards"]), ("Shared pictures", pack["pool"])):
        if shards:
            first = f", the first {_SHOWN}" if len(shards) > _SHOWN else ""
            yield f"{title} ({len(shards):,}{first}):"
            yield from table([
                (number, counted(shard["rows"], "row"), text.size(shard["bytes"]))
                for number, shard in enumerate(shards[:_SHOWN])
            ])  # fmt: skip
    yield from findings(pack["findings"])


def inspected(result: Data) -> Iterator[str]:
    if "shard" in result:
        shard = result["shard"]
        samples = counted(shard["rows"], "sample")
        yield f"Shard {shard['index']}: {samples} from {shard['first_sample']:,} on"
        yield from table([(file["name"], text.size(file["bytes"])) for file in shard["files"]])
    if "sample" in result:
        yield from table([(name, _described(value)) for name, value in result["sample"].items()])
    if not result.keys() & {"shard", "sample"}:
        yield from overview(result)


def _described(value: object) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{key} {numbers(item)}" for key, item in value.items())
    shown = numbers(value)
    return shown if len(shown) <= 300 else f"{shown[:300]} ... (--json has it all)"


def verified(result: Data) -> Iterator[str]:
    yield from (problem["problem"] for problem in result["problems"])
    verdict = "all whole" if result["ok"] else f"{len(result['problems'])} damaged"
    yield f"{counted(result['files'], 'file')}, {text.size(result['bytes'])}: {verdict}"


def benched(result: Data) -> Iterator[str]:
    cold, warm = result["cold_samples_per_second"], result["warm_samples_per_second"]
    crops = f" random {shape(result['crop'])} crops" if result["crop"] else ""
    yield f"Shuffled batches of {result['batch_size']}{crops} on {result['threads']} thread(s):"
    yield f"  cold  {f'{cold:,.0f} samples/s' if cold else 'not measured: no way to evict it here'}"
    cpu = result["cpu_seconds_per_sample"] * 1e6
    yield f"  warm  {warm:,.0f} samples/s, {cpu:,.1f} microseconds of CPU each"
    yield f"Resident memory (RSS): {text.size(result['rss_bytes'])}"
    if result["private_bytes"] is not None:
        yield f"  private  {text.size(result['private_bytes'])}: Python, torch and the batches"
        yield f"  shared   {text.size(result['shared_bytes'])}: the pack's pages in the page cache"
    yield "RSS grows as the pack is read. That is no leak: all processes share those pages,"
    yield "and the system takes them back when it needs the memory."
    if found := result["storages"]:
        yield f"Its {one_line(found['field'])} in each storage, from {found['samples']} samples:"
        rows = [
            (name, text.size(one["bytes"]), f"{one['cpu_seconds_per_sample'] * 1e6:,.1f}")
            for name, one in found["each"].items()
        ]
        yield from table([("storage", "size of all", "microseconds of CPU each"), *rows])


def cleaned(result: Data) -> Iterator[str]:
    verb = "Would free" if result["dry_run"] else "Freed"
    yield f"{verb} {text.size(result['bytes_freed'])} in {counted(len(result['removed']), 'file')}"


def cached(result: Data) -> Iterator[str]:
    if result["bytes_freed"] is not None:
        yield f"Freed {text.size(result['bytes_freed'])}"
    rows = [
        [
            folder["root"] or f"(unfinished) {folder['path']}",
            counted(folder["samples"], "picture"),
            " and ".join(folder["storages"]),
            text.size(folder["bytes"]),
            "in use" if folder["in_use"] else f"last used {folder['last_used']}",
        ]
        for folder in result["folders"]
    ]
    if count := result["url_files"]:
        size = text.size(result["url_bytes"])
        rows.append(["Packs at URLs", counted(count, "file"), "", size, ""])
    total = result["url_bytes"] + sum(folder["bytes"] for folder in result["folders"])
    yield f"{result['cache']} holds {text.size(total) if rows else 'nothing'}"
    yield from table(rows)


def wrote(result: Data) -> Iterator[str]:
    yield f"Wrote {result['output']}, showing {counted(len(result['samples']), 'sample')}"


def exported(result: Data) -> Iterator[str]:
    yield f"Wrote {counted(result['samples'], 'sample')} to {result['output']}"
    if result["recipe"]:
        yield f"To pack them again: packer build {result['recipe']}"


def initialized(result: Data) -> Iterator[str]:
    yield f"Guessed: {one_line(result['guessed'])}"
    yield from (f"Also seen: {one_line(note)}" for note in result["notes"])
    yield from (
        f"Wrote {path}; read it, then run: packer build {path}" for path in result["recipes"]
    )


def copied(result: Data) -> Iterator[str]:
    counts = f"{result['files_copied']:,} of {result['files']:,} files"
    yield f"Copied {counts}, {text.size(result['bytes_copied'])}, to {result['target']}"
    if result["replaced"]:
        yield f"It takes the place of version {result['replaced']}, which stays until it is cleaned"
