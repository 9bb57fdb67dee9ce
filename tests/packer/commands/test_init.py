import pytest
from support import build, cli, cli_json, noise, save

import reader
from packer.commands.init.init import init

# folder, samples of each recipe, a field that tells the layout
SETS = [
    ("coco/tiny_coco", [50, 50], "masks"),
    ("coco/panoptic_sample", [2], "masks"),
    ("coco_exports/cvat_aerial_boxes", [6], "boxes"),
    ("coco_exports/cvat_car_interior", [6], "masks"),
    ("coco_exports/roboflow_leaf_veins", [2, 2], "masks"),
    ("coco_exports/roboflow_apples_boxes", [20], "boxes"),
    ("coco_exports/labelstudio_orchard", [25], "masks"),
    ("coco_exports/labelme", [3], "masks"),
    ("coco_exports/datumaro", [1, 1], "boxes"),
    ("coco_exports/mapillary_string_ids", [2], "masks"),
    ("coco_exports/mmpose", [2], "keypoints"),
    ("coco_exports/labelformat_boxes", [2], "boxes"),
    ("exr/openexr_images", [36], "image"),
    ("exr/compression_methods", [20], "image"),
    ("exr/blender_multilayer", [1], "image"),
    ("exr/cleargrasp_synthetic", [3], "mask"),
    ("exr/uint_id", [1], "image"),
    ("png/pngsuite", [161], "image"),
    ("jpeg/exif_orientation", [10], "image"),
    ("jpeg/colour_and_coding", [15], "image"),
    ("ct/mayo_ldct_pairs", [8], "low"),
    ("ct/ldct_npy_pairs", [2], "target"),
    ("ct/ge_head_tilt", [8], "slice"),
    ("ct/philips_phantom", [11], "slice"),
    ("ct/transfer_syntaxes", [13], "slice"),
    ("ct/pydicom_data", [4], "slice"),
    ("ct/nifti", [212], "slice"),
    ("classes/hymenoptera", [18, 16], "label"),
    ("classes/omniglot", [200], "label"),
    ("sr/set5", [15], "hr"),
    ("voc/labelme_voc", [3], "valid_size"),
    ("voc/voc2012_sample", [2], "valid_size"),
    ("triplets/ucf101", [11], "frame2"),
    ("triplets/middlebury", [9], "image"),
]


@pytest.mark.parametrize(("folder", "samples", "field"), SETS, ids=[row[0] for row in SETS])
def test_every_corpus_set_builds_as_guessed(corpus, tmp_path, folder, samples, field):
    packs = [build(recipe) for recipe in init(corpus / folder, tmp_path / "r.yaml")["recipes"]]
    assert [len(pack) for pack in packs] == samples
    assert field in packs[0].fields


@pytest.mark.parametrize(
    ("folder", "message"),
    [
        ("lvis", "none of its images"),
        ("cvat_masks", "none of its images"),
        ("results_list", "results file"),
    ],
)
def test_annotations_alone(corpus, tmp_path, folder, message):
    with pytest.raises(reader.PackError, match=message):
        init(corpus / f"coco_exports/{folder}_json_only", tmp_path / "r.yaml")


@pytest.mark.parametrize(
    ("first", "second", "members"),
    [
        ("DIV2K_train_LR_bicubic/X2/000{}x2.png", "DIV2K_train_HR/000{}.png", ["lr", "hr"]),
        ("imagesTr/case {}.png", "labelsTr/case {}.png", ["image", "mask"]),
        ("train/images/{}.jpg", "train/masks/{}_mask.png", ["image", "mask"]),
        ("low_dose/ld_{}.png", "full_dose/fd_{}.png", ["low", "full"]),
    ],
)
def test_pair_layouts(tmp_path, first, second, members):
    for i in range(3):
        for name in (first, second):
            save(tmp_path / "my: data" / name.format(i), noise(4, 4, seed=i))
    pack = build(init(tmp_path / "my: data", tmp_path / "r.yaml")["recipes"][0])
    assert [pack[2][f"{m}_path"].rpartition("/")[2] for m in members] == [
        n.format(2).rpartition("/")[2] for n in (first, second)
    ]


def test_the_command_never_overwrites(tmp_path):
    for name in ("train/a/1.png", "train/b/1.png", "val/a/1.png", "test/1.png"):
        save(tmp_path / "pets" / name, noise(4, 4))
    (tmp_path / "pets-val.yaml").write_text("mine")
    result = cli_json("init", "pets", cwd=tmp_path)
    assert (result["recipes"], result["notes"][0]) == (["pets.yaml"], "not used: test (1)")
    written = (tmp_path / "pets.yaml").read_text()
    assert "recipe.schema.json" in written.splitlines()[0]
    assert "root: pets/train" in written
    assert "exists" in cli("init", "pets", cwd=tmp_path, status=2).stderr
    assert (tmp_path / "pets-val.yaml").read_text() == "mine"
