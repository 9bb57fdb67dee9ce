"""Speed and peak anonymous memory of a build from the same pictures in each form."""

import io
import random
import statistics
import tarfile
import zipfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from shutil import rmtree
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from bench_build_memory import timed_build
from bench_common import distinct_coco, parser

_ROW_GROUP = 100  # as Hugging Face writes pictures
_SHARD = 100  # samples in a compressed shard


def as_folder(images: Path) -> dict[str, str]:
    return {"type": "folder", "root": str(images)}


def as_zip(method: int, images: Path) -> dict[str, str]:
    path = images.with_name(f"{method}.zip")
    with zipfile.ZipFile(path, "w", method, compresslevel=1) as archive:
        for file in sorted(images.iterdir()):
            archive.write(file, file.name)
    return as_folder(path)


def as_tar(images: Path) -> dict[str, str]:
    with tarfile.open(images.with_suffix(".tar"), "w") as archive:
        archive.add(images, ".")
    return as_folder(images.with_suffix(".tar"))


def as_shuffled_tar_gz(images: Path) -> dict[str, str]:
    path, files = images.with_suffix(".tar.gz"), sorted(images.iterdir())
    random.Random(0).shuffle(files)
    with tarfile.open(path, "w:gz", compresslevel=6) as archive:
        for file in files:
            archive.add(file, file.name)
    return as_folder(path)


def as_parquet(images: Path) -> dict[str, str]:
    path, files = images.with_suffix(".parquet"), sorted(images.iterdir())
    schema = pa.schema({"image": pa.struct({"bytes": pa.binary(), "path": pa.string()})})
    with pq.ParquetWriter(path, schema) as writer:
        for start in range(0, len(files), _ROW_GROUP):
            rows = [{"bytes": f.read_bytes(), "path": f.name} for f in files[start:][:_ROW_GROUP]]
            writer.write_table(pa.table({"image": rows}, schema))
    return {"type": "table", "table": str(path)}


def _add_samples(archive: tarfile.TarFile, files: list[Path]) -> None:
    for file in files:
        archive.add(file, file.name)
        label = tarfile.TarInfo(f"{file.stem}.cls")
        label.size = 1
        archive.addfile(label, io.BytesIO(b"0"))


def as_webdataset(images: Path) -> dict[str, str]:
    path = images.with_name("shard.tar")
    with tarfile.open(path, "w") as archive:
        _add_samples(archive, sorted(images.iterdir()))
    return {"type": "webdataset", "shards": str(path)}


def as_compressed_shards(images: Path) -> dict[str, str]:
    files = sorted(images.iterdir())
    for start in range(0, len(files), _SHARD):
        with tarfile.open(images.with_name(f"{start:06}.tgz"), "w:gz", compresslevel=6) as archive:
            _add_samples(archive, files[start : start + _SHARD])
    return {"type": "webdataset", "shards": str(images.with_name("*.tgz"))}


FORMS: dict[str, Callable[[Path], dict[str, str]]] = {
    "folder": as_folder,
    "zip": partial(as_zip, zipfile.ZIP_STORED),
    "deflated": partial(as_zip, zipfile.ZIP_DEFLATED),
    "tar": as_tar,
    "tar.gz": as_shuffled_tar_gz,
    "parquet": as_parquet,
    "webdataset": as_webdataset,
    "shards.tgz": as_compressed_shards,
}


def compare(coco: Path, count: int, work: Path, forms: list[str], rounds: int) -> None:
    images = distinct_coco(coco, count, work)[1]
    size = sum(file.stat().st_size for file in images.iterdir())
    sources = {form: FORMS[form](images) for form in dict.fromkeys(["folder", *forms])}
    keys: dict[str, Any] = {"output": str(work / "out.pack"), "resize": [224, 224]}
    runs: dict[str, list[tuple[float, float]]] = {form: [] for form in sources}
    for _ in range(rounds):
        for form, source in sources.items():
            runs[form].append(timed_build({"source": source} | keys))
    rates = {form: count / statistics.median(s for s, _ in own) for form, own in runs.items()}
    print(f"{count:,} pictures, {size / 1e6:,.0f} MB")
    for form, rate in rates.items():
        print(
            f"  {form:11}{rate:6.0f} pictures/s, {rate / rates['folder']:4.0%} of the folder's, "
            f"peak Pss_Anon {max(peak for _, peak in runs[form]):.0f} MB"
        )
    rmtree(work)


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--forms", nargs="+", choices=FORMS, default=list(FORMS))
    options.add_argument("--pictures", type=int, default=400, help="in the smaller set")
    options.add_argument("--rounds", type=int, default=2)
    given = options.parse_args()
    for count in (given.pictures, 10 * given.pictures):
        work = given.work.resolve() / f"sources-{count}"
        compare(given.coco, count, work, given.forms, given.rounds)


if __name__ == "__main__":
    main()
