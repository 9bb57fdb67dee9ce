"""Stops that a few files show, those of `packer.write`, and the keys that `like` gives."""

import numpy as np
import pytest
from PIL import Image
from support import build_pairs, noise, save, stopped

import packer
import reader

PHOTO = noise(32, 48, 3)
DISC = (np.hypot(*np.mgrid[-16:16, -24:24]) < 12).astype(np.uint8)


@pytest.mark.parametrize("dry_run", [True, False])
def test_all_stops_show_together_before_any_shard(tmp_path, dry_run):
    soft = np.asarray(Image.fromarray(DISC * 255).rotate(9, Image.BILINEAR))
    for number in range(40):
        disc = np.roll(DISC, number, 1)
        files = {"image": PHOTO, "gt": disc, "soft": soft, "faint": disc}
        for name, pixels in (files | {"mixed": disc * (255 if number % 3 else 1)}).items():
            save(tmp_path / f"{name}/{number}.png", pixels)
    fields = {name: {"kind": "mask"} for name in ("soft", "faint", "mixed")}
    fields["faint"]["threshold"] = 128
    members = {name: name for name in ("image", "gt", *fields)}
    recipe = {"source": {"type": "pairs", "root": tmp_path, "members": members}, "fields": fields}
    stops = stopped(packer.build, recipe, tmp_path / "p", workers=0, dry_run=dry_run)
    assert stops.keys() == {"mask_as_image", "mask_blended", "mask_erased", "mask_codes_differ"}
    assert not list(tmp_path.glob("p/shards/*"))


def test_a_sample_of_sparse_masks_stops_nothing(tmp_path):
    """Those with both 1 and 255 show that 255 is "ignore", and few of them are looked at."""
    for number in range(80):
        mask = np.roll(DISC, number, 1) * np.uint8([0, 1, 255][number % 3])
        mask[0, :2] = (1, 255) if number == 79 else (0, 0)
        save(tmp_path / f"mask/{number}.png", mask)
        save(tmp_path / f"image/{number}.png", PHOTO)
    members = {"image": "image", "mask": "mask"}
    assert len(build_pairs(tmp_path, tmp_path, members, fields={"mask": {"kind": "mask"}})) == 80


def test_write_stops_at_a_mask_with_no_kind(tmp_path):
    samples = [
        {"image": Image.fromarray(PHOTO), "annotation": Image.fromarray(DISC * value)}
        for value in (0, 3)
    ]
    assert stopped(packer.write, samples, tmp_path / "p", shard_size=1).keys() == {"mask_as_image"}
    for kind in ("image", "mask"):
        packer.write(samples, tmp_path / kind, fields={"annotation": {"kind": kind}})
        assert np.array_equal(reader.Pack(tmp_path / kind)[1]["annotation"].squeeze(), DISC * 3)


@pytest.mark.parametrize(
    ("name", "value", "kind", "moved"),
    [
        ("truth", DISC, "mask", DISC.repeat(2, 0).repeat(2, 1)),
        ("flow", np.ones((32, 48, 2), np.float32), "flow", np.full((64, 96, 2), 2)),
        ("bboxes", np.float32([[1, 2, 8, 9]]), "boxes", [[2, 4, 16, 18]]),
        ("keypoints", np.float32([[[1, 2, 2]]]), "keypoints", [[[2, 4, 2]]]),
    ],
)
def test_write_stops_at_an_array_that_would_stay_behind(tmp_path, name, value, kind, moved):
    resize = {"resize": [64, 96]}

    def written(folder, settings=None, **options):
        fields = {"image": resize} | ({name: settings} if settings else {})
        sample = {"image": Image.fromarray(PHOTO), name: value, "weights": np.ones((3, 4))}
        packer.write([sample], tmp_path / folder, fields=fields, **options)
        return reader.Pack(tmp_path / folder)[0][name]

    stop = stopped(written, "a")["array_as_is"]
    assert (stop.count, f'{{"{name}": {{"kind": "{kind}"}}}}' in stop.action) == (1, True)
    assert np.array_equal(written("b", {"kind": "array"}), value)
    assert np.array_equal(written("c", accept=["array_as_is"]), value)
    settings = {"kind": kind} | (resize if kind in ("mask", "flow") else {})
    np.testing.assert_allclose(written("d", settings), moved, atol=1e-5)


def test_like_gives_its_resize_and_its_masks_keys(tmp_path):
    save(tmp_path / "image/a.png", PHOTO)
    save(tmp_path / "mask/a.png", DISC * 7)
    members, mask = {"image": "image", "mask": "mask"}, {"kind": "mask", "map": {7: 1}}
    keys = {"fields": {"mask": mask | {"classes": ["a", "b"]}}, "resize": {"short_side": 64}}
    pack = build_pairs(tmp_path, tmp_path / "train", members, **keys)
    for name in ("val", "test"):
        pack = build_pairs(tmp_path, tmp_path / name, members, like=pack.path)
        assert np.array_equal(pack[0]["mask"], DISC.repeat(2, 0).repeat(2, 1))
        assert pack.classes == {0: "a", 1: "b"}
    keys = {"fields": {"mask": {"threshold": 9, "map": {0: 1}}}, "resize": None}
    pack = build_pairs(tmp_path, tmp_path / "own", members, like=pack.path, **keys)
    assert np.array_equal(pack[0]["mask"], np.ones_like(DISC))


def test_a_disparity_in_three_equal_channels(tmp_path):
    samples = [{"shift": np.dstack([DISC] * 3)}]
    packer.write(samples, tmp_path / "p", fields={"shift": {"kind": "disparity"}})
    assert np.array_equal(reader.Pack(tmp_path / "p")[0]["shift"], DISC[..., None])
