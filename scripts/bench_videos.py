"""Random clips of 16 frames, cropped to 224 and normalized: from packs, and decoded at each read.

The videos are made from the one that is given: 10 s of H.264 at 340x256, as Kinetics is usually
resized. The decoders get them in two forms, and run in threads and in a DataLoader's workers; their
best counts. It needs the ffmpeg command, and uses those of torchcodec, decord and PyAV that import.
"""

import importlib
import random
import shutil
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import torch
from bench_common import epoch_of, memory_mb, parser, rates
from torch.utils.data import DataLoader

import packer
import reader
from reader.machine import usable_cores

FRAMES, RATE, SIZE, LENGTH, CROP, BATCH, PER_VIDEO = 300, 30, (256, 340), 16, 224, 4, 4
FORMS = {"x264's defaults": "", "a key frame in 16, fastdecode": "-g 16 -tune fastdecode"}
STD = torch.tensor([0.229, 0.224, 0.225]).view(3, 1, 1)
SCALE, SHIFT = 1 / 255 / STD, -torch.tensor([0.485, 0.456, 0.406]).view(3, 1, 1) / STD


def encoded(footage: Path, folder: Path, count: int, options: str) -> list[Path]:
    """Each has another hue, so that no two shards share their pages."""
    folder.mkdir(parents=True, exist_ok=True)
    paths = [folder / f"{n}.mp4" for n in range(count)]
    for n, path in enumerate(paths):
        filters = f"fps={RATE},scale={SIZE[1]}:{SIZE[0]},setsar=1,hue=h={n * 7}"
        output = f"-an -vf {filters} -frames:v {FRAMES} -c:v libx264 -pix_fmt yuv420p {options}"
        if not path.exists():
            start = ["ffmpeg", "-v", "error", "-stream_loop", "-1", "-i", footage]
            subprocess.run([*start, *output.split(), path], check=True)
    return paths


def with_torchcodec(path: Path, start: int) -> torch.Tensor:
    from torchcodec.decoders import VideoDecoder

    decoder = VideoDecoder(path, seek_mode="approximate", num_ffmpeg_threads=1)
    return decoder.get_frames_in_range(start, start + LENGTH).data


def with_decord(path: Path, start: int) -> torch.Tensor:
    import decord

    frames = decord.VideoReader(str(path), num_threads=1).get_batch(range(start, start + LENGTH))
    return torch.from_dlpack(frames.to_dlpack()).permute(0, 3, 1, 2)


def with_av(path: Path, start: int) -> torch.Tensor:
    import av

    frames, converter = [], av.video.reformatter.VideoReformatter()
    with av.open(path) as container:
        stream = container.streams.video[0]
        stream.thread_count = 1
        container.seek(first := round(start / RATE / stream.time_base), stream=stream)
        for frame in (frame for frame in container.decode(stream) if frame.pts >= first):
            frames.append(converter.reformat(frame, format="rgb24", threads=1).to_ndarray())
            if len(frames) == LENGTH:
                break
    return torch.from_numpy(np.stack(frames)).permute(0, 3, 1, 2)


DECODERS = {"torchcodec": with_torchcodec, "decord": with_decord, "av": with_av}


class Decoded(torch.utils.data.Dataset):
    """Crops of uint8, which cross between processes four times as fast as floats."""

    def __init__(self, decode, paths: list[Path]) -> None:
        self.decode, self.paths = decode, paths

    def __len__(self) -> int:
        return PER_VIDEO * len(self.paths)

    def __getitem__(self, index: int) -> torch.Tensor:
        clip = self.decode(self.paths[index // PER_VIDEO], random.randint(0, FRAMES - LENGTH))
        top, left = (random.randint(0, side - CROP) for side in SIZE)
        return clip[..., top : top + CROP, left : left + CROP]


def normalize(clips: torch.Tensor, out: torch.Tensor) -> None:
    torch.addcmul(SHIFT, out.copy_(clips), SCALE, out=out)


def in_threads(dataset: Decoded) -> int:
    def share(indices: range) -> None:
        batch = torch.empty(BATCH, LENGTH, 3, CROP, CROP)
        for place, index in enumerate(indices):
            normalize(dataset[index], batch[place % BATCH])

    cores = usable_cores()
    with ThreadPoolExecutor(cores) as threads:
        list(threads.map(share, (range(n, len(dataset), cores) for n in range(cores))))
    return len(dataset)


def in_workers(loader: DataLoader) -> int:
    batch = torch.empty(BATCH, LENGTH, 3, CROP, CROP)
    for clips in loader:
        normalize(clips, batch)
    return len(loader.dataset)


def imports(name: str) -> bool:
    try:
        return bool(importlib.import_module(name))
    except (ImportError, OSError, RuntimeError):
        print(f"{name} does not import, and is left out")
        return False


def main() -> None:
    arguments = parser(__doc__, coco=False)
    arguments.add_argument("footage", type=Path, help="any video")
    arguments.add_argument("--count", type=int, default=32, help="videos")
    args = arguments.parse_args()
    torch.set_num_threads(1)
    work, epochs, sizes = args.work / "videos", {}, {}
    decoders = {name: decode for name, decode in DECODERS.items() if imports(name)}
    for number, (form, options) in enumerate(FORMS.items()):
        paths = encoded(args.footage, work / str(number), args.count, options)
        for name, decode in decoders.items():
            dataset = Decoded(decode, paths)
            loader = DataLoader(dataset, BATCH, num_workers=usable_cores(), persistent_workers=True)
            epochs[f"{name}, {form}, threads"] = partial(in_threads, dataset)
            epochs[f"{name}, {form}, workers"] = partial(in_workers, loader)
        sizes |= dict.fromkeys(epochs.keys() - sizes, sum(path.stat().st_size for path in paths))
    for name in (name for name in epochs if name.endswith("workers")):
        epochs[name]()  # they fork before any decoder has run here, which decord needs
    peers = list(epochs)
    for storage in ("raw", "compact", "jpeg"):
        source = {"type": "videos", "root": str(work / "0")}
        recipe = {"source": source, "storage": storage, "normalize": "imagenet"}
        shutil.rmtree(pack := work / f"{storage}.pack", ignore_errors=True)
        start = time.perf_counter()
        built = packer.build(recipe, pack)
        print(f"{storage}: built {built['samples'] / (time.perf_counter() - start):,.0f} frames/s")
        frames = reader.Dataset(pack, fields=["image"], augment=reader.RandomCrop(CROP))
        clips = reader.ClipDataset(frames, LENGTH, per_series=16 * PER_VIDEO)  # for as long a turn
        epochs[storage] = epoch_of(reader.Loader(clips, BATCH, shuffle=True), "image")
        sizes[storage] = built["bytes"]
    found = rates(epochs, rounds=5)
    best = max(found[name] for name in peers)
    for name, rate in found.items():
        each = sizes[name] / args.count / 1e6
        print(f"{name:<52} {rate:7,.1f} clips/s {rate / best:5.1f} times {each:7.2f} MB a video")
    print(f"compact: {found['compact'] / best:.1f} times the fastest decoder (target 10)")
    used = [round(memory_mb()) for _ in range(20) if epochs["compact"]()]
    print(f"Pss_Anon over 20 more epochs of compact: {min(used)} to {max(used)} MB")


if __name__ == "__main__":
    main()
