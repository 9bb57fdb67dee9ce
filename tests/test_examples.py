import runpy

import pytest


@pytest.mark.parametrize(
    ("name", "printed"),
    [
        ("coco", "(16, 3, 640, 800)"),
        ("classes", "(12, 3, 224, 224)"),
        ("triplets", "(8, 3, 128, 128)"),
        ("triplet_list", "'square/7.exr']"),
        ("superresolution", "(16, 3, 48, 48) (16, 2304, 2) (16, 2304, 3)"),
        ("ct", "(4, 1, 512, 512)"),
    ],
)
def test_example(examples, capsys, name, printed):
    runpy.run_path(str(examples / f"{name}.py"), run_name="__main__")
    assert printed in capsys.readouterr().out
