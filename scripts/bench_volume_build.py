"""Peak anonymous memory of a build of one CT-sized case, as a multiple of its volume's size.

One case keeps one worker busy. What a build of a tiny case takes is subtracted.
"""

from pathlib import Path
from typing import Any

import nibabel
import numpy as np
from bench_build_memory import timed_build
from bench_common import parser

VARIANTS: dict[str, dict[str, Any]] = {
    "reoriented": {},
    "spacing, zscore: foreground": {
        "spacing": [1.2, 0.9, 0.9],
        "normalize": {"zscore": "foreground", "percentiles": [0.5, 99.5]},
    },
    "float32, zscore: volume": {
        "storage": "float32",
        "normalize": {"zscore": "volume", "percentiles": [0.5, 99.5]},
    },
    "zstd": {"storage": "zstd"},
}


def write_case(folder: Path, shape: tuple[int, int, int]) -> dict[str, Any]:
    """An int16 scan and its mask, and a recipe for them."""
    folder.mkdir(parents=True, exist_ok=True)
    image = np.random.default_rng(0).integers(-100, 100, shape[::-1], np.int16).T
    mask = np.zeros_like(image, np.uint8)
    mask[: shape[0] // 2] = 1
    for name, data in (("image", image), ("mask", mask)):
        file: Any = nibabel.Nifti1Image
        file(data, np.diag([0.8, 0.8, 1.5, 1])).to_filename(folder / f"{name}.nii.gz")
    members = {"image": "image.nii.gz", "mask": "mask.nii.gz"}
    return {
        "source": {"type": "volumes", "root": str(folder), "members": members},
        "fields": {"mask": {"kind": "mask"}},
        "output": str(folder / "case.pack"),
    }


def main() -> None:
    arguments = parser(__doc__, coco=False)
    arguments.add_argument("--slices", type=int, default=300)
    given = arguments.parse_args()
    tiny = write_case(given.work.resolve() / "tiny_volume", (128, 128, 32))
    large = write_case(given.work.resolve() / "large_volume", (512, 512, given.slices))
    megabytes = 512 * 512 * given.slices * 2 / 1e6
    for name, keys in VARIANTS.items():
        base, (seconds, peak) = timed_build(tiny | keys)[1], timed_build(large | keys)
        print(
            f"{name}: {seconds:.1f} s, peak Pss_Anon {peak:.0f} MB, which is {base:.0f} MB and "
            f"{(peak - base) / megabytes:.1f} times the scan's {megabytes:.0f} MB"
        )


if __name__ == "__main__":
    main()
