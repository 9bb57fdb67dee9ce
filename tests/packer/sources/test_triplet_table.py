"""The triplets source."""

import numpy as np
import pytest
from numbered import firsts, pictures
from support import build, same_samples

import reader


@pytest.mark.parametrize("normalize", [None, "minmax"])
def test_triplet_table_stores_each_picture_once(tmp_path, normalize):
    data = pictures(tmp_path, *(f"{i}.png" for i in range(5)))
    rows = np.random.default_rng(0).integers(0, 5, (40, 3))
    (tmp_path / "t.csv").write_text(
        "anchor,positive,negative\n" + "\n".join(f"{a}.png,{p}.png,{n}.png" for a, p, n in rows)
    )
    recipe = {
        "source": {"type": "triplets", "root": data, "table": tmp_path / "t.csv"},
        "shard_size": 80,
        "normalize": normalize,
    }
    pack = build(recipe, tmp_path / "pack")
    assert np.array_equal(
        [firsts(pack, role) for role in ("anchor", "positive", "negative")], rows.T
    )
    assert sum(np.load(path).size for path in tmp_path.glob("pack/shards/*.npy")) == 5 * 36
    batch = next(iter(reader.Loader(reader.Dataset(pack), 40)))
    same_samples(reader.unbatch(batch)[7], reader.Dataset(pack)[7])
    assert batch["negative"].max() == (1 if normalize else max(s["negative"].max() for s in pack))
    (data / "3.png").write_bytes((data / "3.png").read_bytes()[:-30])
    pack = build(recipe | {"on_error": "skip"}, tmp_path / "pack")
    assert firsts(pack, "negative") == rows[(rows != 3).all(axis=1), 2].tolist()
