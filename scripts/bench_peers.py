"""packer beside FFCV, LitData, tensordict and a hand-written memmap gather, on the same photos.

The first run installs the peers in WORK/peers. FFCV compiles against OpenCV and libjpeg-turbo:
on Debian, apt-get install libopencv-dev libturbojpeg0-dev pkg-config.
"""

import json
import multiprocessing
import os
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

from bench_common import parser

ROOT = Path(__file__).resolve().parent.parent
# --no-deps keeps them from replacing the pinned torch.
INSTALLS = [
    ["-r", str(ROOT / "requirements-dev.txt"), "-e", str(ROOT), "tqdm", "matplotlib"],
    ["--no-deps", "ffcv==1.0.2", "terminaltables", "pytorch_pfn_extras", "fastargs", "assertpy"],
    ["--no-deps", "litdata==0.2.76", "tensordict==0.15.7"],
    ["lightning-utilities", "boto3", "requests", "obstore", "cloudpickle", "pyvers<0.3"],
]
QUIET = {
    "LITDATA_DISABLE_VERSION_CHECK": "1",
    "AWS_EC2_METADATA_DISABLED": "true",
    "DO_NOT_TRACK": "1",
}


def enter_environment(folder: Path) -> None:
    python = str(folder / "bin/python")
    if Path(sys.prefix) == folder:
        return
    if not (folder / ".ready").exists():
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        for packages in INSTALLS:
            subprocess.run([python, "-m", "pip", "install", "--quiet", *packages], check=True)
        (folder / ".ready").touch()
    os.execve(python, [python, *sys.argv], os.environ | QUIET)


def chart(results: dict[str, dict[str, float]], path: Path) -> None:
    from matplotlib import pyplot

    shown = {work: rates for work, rates in results.items() if "FFCV" in rates}
    names = ["packer", "FFCV", "memmap", "LitData", "tensordict"]
    colours = ["#0b6bcb", "#e08214", "#666666", "#999999", "#cccccc"]
    figure, axes = pyplot.subplots(figsize=(8, 5), layout="constrained")
    for number, (name, colour) in enumerate(zip(names, colours, strict=True)):
        ratios = [rates.get(name, 0) / rates["FFCV"] for rates in shown.values()]
        bars = axes.barh(
            [i + 0.16 * (number - 2) for i in range(len(shown))],
            ratios,
            0.15,
            color=colour,
            label=name,
        )
        axes.bar_label(
            bars, [f"{ratio:.1f}" if ratio else "" for ratio in ratios], padding=2, size=8
        )
    axes.set_yticks(range(len(shown)), shown)
    axes.invert_yaxis()
    axes.set_xlabel("Samples per second, as a multiple of FFCV's")
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=5, frameon=False)
    figure.savefig(path, dpi=100)


def measure(workload: Any, coco: Path, folder: Path) -> dict[str, float]:
    from peer_contenders import compare
    from peer_workloads import prepare

    multiprocessing.set_start_method("fork", force=True)
    return compare(prepare(workload, coco, folder))


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--only", nargs="+", help="names of workloads")
    options.add_argument("--chart", type=Path, help="write a PNG here")
    arguments = options.parse_args()
    work = arguments.work.resolve()
    enter_environment(work / "peers")

    from peer_workloads import WORKLOADS

    results = {}
    for name in arguments.only or WORKLOADS:
        workload = WORKLOADS[name]
        # A process for each: FFCV alters one of Numba's types, and later kernels fail to compile.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
            rates = fresh.submit(measure, workload, arguments.coco, work / name).result()
        results[workload.title] = rates
        print(workload.title)
        for peer, rate in rates.items():
            print(
                f"  {peer:11}{rate:11,.0f}/s   packer is {rates['packer'] / rate:5.2f}x", flush=True
            )
    (work / "peers.json").write_text(json.dumps(results, indent=1))
    if arguments.chart:
        chart(results, arguments.chart)


if __name__ == "__main__":
    main()
