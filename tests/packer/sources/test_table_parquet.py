"""The table source on parquet files."""

import datetime
import io
import json
import zipfile

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

import packer
from packer.files import parquet_cells
from packer.files.locators import PlainFile, read_bytes
from packer.sources.pictures import probing
from packer.sources.tables.parquet_rows import read_parquet
from reader import PackError
from tests.support import build, finding, noise, not_on_windows, save


def png(seed, side=6):
    file = io.BytesIO()
    Image.fromarray(noise(side, side, 3, seed=seed)).save(file, "png")
    return file.getvalue()


def images(count, side=6):
    return [{"bytes": png(seed, side), "path": None} for seed in range(count)]


def written(path, columns, features=None, **options):
    metadata = {"huggingface": json.dumps({"info": {"features": features}})} if features else None
    pq.write_table(pa.table(columns, metadata=metadata), path, **options)
    return path


def packed(path, top=None, **keys):
    source = {"type": "table", "table": path, **keys}
    return build({"source": source, **(top or {})}, path.with_suffix(".pack"))


def named(*names):
    return {"names": names, "_type": "ClassLabel"}


@pytest.mark.parametrize("statistics", [True, False])
def test_bytes_or_a_path_in_each_row(tmp_path, statistics):
    save(tmp_path / "disk.png", noise(6, 6, 3, seed=1))
    cells = [*images(1), {"bytes": None, "path": "disk.png"}, {"bytes": png(2), "path": "x.png"}]
    path = written(tmp_path / "t.parquet", {"img": [*cells, None]}, write_statistics=statistics)
    pack = packed(path, {"on_error": "skip"})
    assert [sample["path"] for sample in pack] == ["t.parquet#0", "disk.png", "x.png"]
    assert all(np.array_equal(s["image"], noise(6, 6, 3, seed=i)) for i, s in enumerate(pack))
    skipped = finding(pack, "file_skipped").examples
    assert skipped == ["t.parquet, row 3: column 'img': it has no picture"]


def test_class_names_come_from_the_metadata(tmp_path):
    def split(name, labels, *names):
        columns = {"image": images(len(labels)), "labels": labels}
        return written(tmp_path / f"{name}.parquet", columns, {"labels": named(*names)})

    train = packed(split("train", [2, 0], "dog", "cat", "ant"))
    assert train.classes == {0: "dog", 1: "cat", 2: "ant"}
    assert [sample["label"] for sample in train] == [2, 0]
    test = packed(split("test", [0, -1, 1], "ant", "dog"), {"like": tmp_path / "train.pack"})
    assert [sample["label"] for sample in test] == [2, -1, 0]
    ordered = packed(tmp_path / "train.parquet", classes=["ant", "cat", "dog"])
    assert [sample["label"] for sample in ordered] == [0, 2]
    with pytest.raises(PackError, match="row 1: column 'labels': 5 is none of the file's classes"):
        packed(split("bad", [0, 5], "ant", "dog"))
    with pytest.raises(PackError, match="differ in their format, or in the class names"):
        packed(tmp_path / "both", table=[tmp_path / "train.parquet", tmp_path / "test.parquet"])


@pytest.mark.parametrize("kind", ["Sequence", "List", None])
def test_lists_of_class_labels(tmp_path, kind):
    feature = {"feature": named("a", "b", "c"), "_type": kind} if kind else [named("a", "b", "c")]
    columns = {"image": images(2), "label": [[0, 1], [1, 0]]}
    pack = packed(written(tmp_path / "t.parquet", columns, {"label": feature}))
    assert [sample["label"].tolist() for sample in pack] == [[1, 1, 0]] * 2


def test_types_of_columns(tmp_path):
    columns = {
        "blob": [b"no picture"],
        "image": [png(0)],
        "edges": images(2)[1:],
        "day": [datetime.date(2024, 2, 1)],
        "at": pa.array([10**9 + 1], pa.timestamp("ns")),
        "kind": pa.array(["x"]).dictionary_encode(),
        "vector": pa.array([[0.5, 2]], pa.list_(pa.float32())),
        "objects": [{"bbox": [[1, 2]]}],
    }
    pack = packed(written(tmp_path / "t.parquet", columns))
    sample = pack[0]
    assert (sample["day"], sample["at"]) == ("2024-02-01", "1970-01-01 00:00:01.000000001")
    assert (sample["kind"], sample["vector"].tolist()) == ("x", [0.5, 2])
    assert sample["vector"].dtype == np.float32
    assert np.array_equal(sample["edges"], noise(6, 6, 3, seed=1))
    assert [e.split("'")[1] for e in finding(pack, "column_unread").examples] == ["blob", "objects"]


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_in_a_zip(tmp_path, method):
    path = written(tmp_path / "t.parquet", {"image": images(5)}, row_group_size=2)
    with zipfile.ZipFile(tmp_path / "d.zip", "w", method) as archive:
        archive.write(path, "data/t.parquet")
    pack = packed(tmp_path / "out", table=tmp_path / "d.zip/data/*.parquet")
    assert np.array_equal([s["image"] for s in pack], [noise(6, 6, 3, seed=i) for i in range(5)])


@not_on_windows
@pytest.mark.parametrize("group_size", [50, 300])
def test_each_pass_reads_a_row_group_once(tmp_path, monkeypatch, group_size):
    path = written(tmp_path / "t.parquet", {"image": images(300)}, row_group_size=group_size)
    reads, iterate = [], pq.ParquetFile.iter_batches

    def counted(self, size, groups, *others, **options):
        reads.extend(groups)
        return iterate(self, size, groups, *others, **options)

    monkeypatch.setattr(pq.ParquetFile, "iter_batches", counted)
    monkeypatch.setattr(probing, "_SETTLED_NS", -(10**9))
    recipe = {"source": {"type": "table", "table": path, "image": "image"}, "shard_size": 4000}
    assert packer.build(recipe, tmp_path / "o", workers=0)["shards"] > 6
    assert reads == [*range(300 // group_size)] * 2
    reads.clear()
    assert packer.build(recipe, tmp_path / "o", workers=0)["images_decoded"] == 0
    assert not reads


def test_a_large_row_group_is_not_held_in_memory(tmp_path):
    cells = [np.random.default_rng(seed).bytes(100_000) for seed in range(300)]
    path = written(tmp_path / "t.parquet", {"image": cells}, write_batch_size=4)
    before, most = pa.total_allocated_bytes(), 0
    located = read_parquet(PlainFile(str(path)), "t").columns["image"].cells
    for row in [*range(300), 7, 3, 299]:
        assert read_bytes(located[row].file) == cells[row]
        most = max(most, pa.total_allocated_bytes() - before)
    assert isinstance(located[0].file, parquet_cells.ParquetCell) and most < 10_000_000


def test_workers_read_the_cells(tmp_path):
    path = written(tmp_path / "t.parquet", {"image": images(40)}, row_group_size=7)
    recipe = {"source": {"type": "table", "table": path}, "shard_size": 1000}
    ids = [packer.build(recipe, tmp_path / f"o{n}", workers=n)["pack_id"] for n in (0, 2)]
    assert ids[0] == ids[1]


def test_a_damaged_row_group_costs_only_its_rows(tmp_path):
    path = written(tmp_path / "t.parquet", {"image": [png(i) for i in range(6)]}, row_group_size=2)
    start = pq.read_metadata(path).row_group(1).column(0).dictionary_page_offset
    with path.open("r+b") as file:
        file.seek(start)
        file.write(b"\xff" * 20)
    pack = packed(path, {"on_error": "skip"})
    assert [sample["path"] for sample in pack] == [f"t.parquet#{row}" for row in (0, 1, 4, 5)]


def test_real_sprites(corpus, tmp_path):
    path = corpus / "tables/parquet_sprites/train-00000-of-00001.parquet"
    pack = packed(tmp_path / "out", table=path)
    for sample, row in zip(pack, pq.read_table(path).to_pylist(), strict=True):
        expected = Image.open(io.BytesIO(row["image"]["bytes"])).convert("RGB")
        assert sample["text"] == row["text"] and np.array_equal(sample["image"], expected)
