"""Peak anonymous memory of a whole build, on an annotation file the size of COCO train2017."""

import json
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from shutil import rmtree
from typing import Any

import psutil
from bench_common import coco_recipe, memory_mb, parser, repeated_coco


def timed_build(recipe: dict[str, Any]) -> tuple[float, float]:
    """Seconds, and the peak in MB over the command and its workers, of a build from nothing."""
    rmtree(recipe["output"], ignore_errors=True)
    path = Path(recipe["output"]).with_suffix(".yaml")
    path.write_text(json.dumps(recipe))
    command, start, peak = [sys.executable, "-m", "packer", "build", str(path)], time.time(), 0.0
    build = psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    while build.poll() is None:
        with suppress(psutil.Error, OSError, StopIteration):  # a process may end meanwhile
            peak = max(peak, sum(memory_mb(p.pid) for p in [build, *build.children()]))
        time.sleep(0.1)
    if build.returncode:
        raise RuntimeError(f"{' '.join(command)} failed")
    return time.time() - start, peak


def main() -> None:
    arguments = parser(__doc__).parse_args()
    for images, instances in [(11_800, 86_000), (118_000, 860_000)]:
        path = repeated_coco(arguments.coco, images, arguments.work / f"{images}.json", instances)
        recipe = coco_recipe(
            path, arguments.coco / "train2017", resize={"size": [96, 128], "filter": "nearest"}
        )
        seconds, peak = timed_build(recipe)
        print(
            f"{images:,} images, {instances:,} instances, {path.stat().st_size / 1e6:.0f} MB of "
            f"JSON: {seconds:.0f} s, peak Pss_Anon {peak:.0f} MB"
        )
        rmtree(recipe["output"])


if __name__ == "__main__":
    main()
