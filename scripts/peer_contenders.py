"""The readers of bench_peers.py. Each yields its settings as loaders; the fastest then competes."""

import itertools
import math
import random
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import cv2
import numpy as np
import torch
from bench_common import rates
from peer_workloads import Data, Workload
from torch.utils.data import BatchSampler, DataLoader, RandomSampler

import reader

MEAN, STD = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], np.float32) * 255
CROP = 224
Batch = tuple[torch.Tensor, Any, Any]  # images as (B, 3, H, W), sample numbers, masks or None
Epoch = Callable[[], Iterable[Batch]]


def ours(data: Data) -> Iterator[Epoch]:
    work = data.workload
    number = "label" if "label" in data.pack.fields else "image_id"
    fields = ["image", number, *(["boxes", "labels", "masks"] if work.masks else [])]
    augment = [reader.RandomResizedCrop(CROP), reader.RandomFlip()] if work.crop else []
    if work.shift:
        augment = [reader.RandomCrop(32, padding=4), reader.RandomFlip()]
    dataset = reader.Dataset(data.pack, fields, augment, normalize=work.normalized)
    loader: Any = reader.Loader(
        dataset, work.batch, shuffle=True, channels_last=not work.normalized
    )
    if work.stock:
        loader = DataLoader(dataset, work.batch, True, collate_fn=reader.collate, **WORKERS)
    yield lambda: (
        (b["image"], b[number], b["masks"].values if work.masks else None) for b in loader
    )


WORKERS: dict[str, Any] = {"num_workers": 2, "persistent_workers": True}


def _random_crop(image: np.ndarray) -> np.ndarray:
    height, width = image.shape[:2]
    for _ in range(10):
        area = height * width * random.uniform(0.08, 1)
        ratio = math.exp(random.uniform(math.log(3 / 4), math.log(4 / 3)))
        h, w = round(math.sqrt(area / ratio)), round(math.sqrt(area * ratio))
        if h <= height and w <= width:
            top, left = random.randint(0, height - h), random.randint(0, width - w)
            image = image[top : top + h, left : left + w]
            break
    image = cv2.resize(image, (CROP, CROP))  # not antialiased, which favours this side
    return cv2.flip(image, 1) if random.random() < 0.5 else image


def _output(work: Workload) -> np.ndarray:
    size = (CROP, CROP) if work.crop or not work.size else work.size
    shape = (work.batch, 3, *size) if work.normalized else (work.batch, *size, 3)
    return np.empty(shape, np.float32 if work.normalized else np.uint8)


def _finished(work: Workload, images: Any, out: np.ndarray | None = None) -> torch.Tensor:
    """What a careful user writes around a reader that only hands back stored arrays."""
    if not work.normalized:
        return torch.as_tensor(images if hasattr(images, "shape") else np.stack(images)).permute(
            0, 3, 1, 2
        )
    out = _output(work) if out is None else out
    for image, planes in zip(images, out, strict=False):
        image = np.asarray(image)
        image = image if work.size else cv2.imdecode(image, cv2.IMREAD_COLOR_RGB)
        for c, plane in enumerate(cv2.split(_random_crop(image) if work.crop else image)):
            cv2.addWeighted(
                plane, 1 / float(STD[c]), plane, 0, -float(MEAN[c] / STD[c]), planes[c], cv2.CV_32F
            )
    return torch.from_numpy(out[: len(images)])


def _expanded(runs: Iterable[np.ndarray]) -> np.ndarray:
    joined = np.concatenate(list(runs))
    return np.repeat(np.tile(np.array([0, 1], np.uint8), len(joined) // 2), joined)


def _threaded(make: Callable[..., Any], work: Workload, threads: int) -> Epoch:
    buffers = [_output(work) for _ in range(threads + 2)]

    def epoch() -> Iterator[Any]:
        order = np.random.permutation(work.count).reshape(-1, work.batch)
        with ThreadPoolExecutor(threads) as pool:
            jobs = (pool.submit(make, *job) for job in zip(order, itertools.cycle(buffers)))
            pending = deque(itertools.islice(jobs, threads))
            while pending:
                pending.extend(itertools.islice(jobs, 1))
                yield pending.popleft().result()

    return epoch


def memmap(data: Data) -> Iterator[Epoch]:
    work, path = data.workload, data.folder / "images.bin"
    if not path.exists():
        with open(path, "wb") as file:
            file.writelines(data.record(index)["image"].data for index in range(work.count))
    ends = np.cumsum([jpeg.stat().st_size for jpeg in data.jpegs])
    runs = [data.record(index)["runs"] for index in range(work.count) if work.masks]
    flat = np.asarray(np.memmap(path, mode="r"))
    stored = flat.reshape(-1, *work.size, 3) if work.size else np.split(flat, ends[:-1])

    def make(rows: np.ndarray, out: np.ndarray | None = None) -> Batch:
        images = (
            [stored[i] for i in rows] if work.normalized else np.take(stored, rows, 0, out, "clip")
        )
        masks = _expanded(runs[i] for i in rows) if work.masks else None
        return _finished(work, images, out), np.array(rows), masks

    if work.stock:
        batches = BatchSampler(RandomSampler(range(work.count)), work.batch, False)
        loader = DataLoader(range(work.count), batch_sampler=batches, collate_fn=make, **WORKERS)
        yield lambda: loader
    else:
        yield from (_threaded(make, work, threads) for threads in (1, 2))


def limit(data: Data) -> Iterator[Epoch]:
    """Only fills the output, with memset."""

    def make(rows: np.ndarray, out: np.ndarray) -> Batch:
        out.view(np.uint8).fill(1)
        return torch.from_numpy(out), rows, None

    if not (data.workload.crop or data.workload.masks):
        yield from (_threaded(make, data.workload, threads) for threads in (1, 2))


class _Tuples:
    def __init__(self, data: Data) -> None:
        self.data = data

    def __len__(self) -> int:
        return self.data.workload.count

    def __getitem__(self, index: int) -> tuple[Any, ...]:
        record = self.data.record(index)
        if self.data.jpegs:
            record["image"] = cv2.imdecode(record["image"], cv2.IMREAD_COLOR_RGB)
        if "runs" in record:
            record["runs"] = np.append(np.int32(len(record["runs"])), record["runs"]).view(np.uint8)
        return tuple(record.values())


def ffcv(data: Data) -> Iterator[Epoch]:
    from ffcv import DatasetWriter, Loader, fields, transforms
    from ffcv.fields import decoders, rgb_image
    from ffcv.loader import OrderOption

    work, path = data.workload, data.folder / "ffcv.beton"
    if not path.exists():
        columns = {
            "image": fields.RGBImageField("jpg" if data.jpegs else "raw"),
            "label": fields.IntField(),
        }
        if work.masks:
            columns |= {
                "runs": fields.BytesField(),
                "boxes": fields.NDArrayField(np.dtype("float32"), (100, 5)),
            }
        if data.jpegs:  # it gets the same JPEG bytes as all others, in place of encoding its own
            own = {cv2.imread(str(p), cv2.IMREAD_COLOR_RGB).tobytes(): p for p in data.jpegs[:100]}
            encode = rgb_image.encode_jpeg
            rgb_image.encode_jpeg = lambda image, quality: (
                np.fromfile(own[image.tobytes()], np.uint8)
                if image.tobytes() in own
                else encode(image, quality)
            )
        DatasetWriter(str(path), columns, num_workers=1).from_indexed_dataset(_Tuples(data))

    def epoch(loader: Any) -> Iterator[Batch]:
        for images, labels, *rest in loader:
            rows = [np.asarray(row).view(np.int32) for row in rest[0]] if rest else []
            yield (
                images,
                labels.view(-1),
                _expanded(r[1 : 1 + r[0]] for r in rows) if rest else None,
            )

    for workers in (1, 2):
        steps = [decoders.SimpleRGBImageDecoder()]
        if work.crop:
            steps = [
                decoders.RandomResizedCropRGBImageDecoder((CROP, CROP)),
                transforms.RandomHorizontalFlip(),
            ]
        if work.shift:
            steps += [transforms.RandomTranslate(4), transforms.RandomHorizontalFlip()]
        steps += [transforms.NormalizeImage(MEAN, STD, np.float32)] * work.normalized
        steps += [transforms.ToTensor(), transforms.ToTorchImage()]
        pipelines = {"image": steps} | ({"runs": [decoders.BytesDecoder()]} if work.masks else {})
        yield partial(
            epoch,
            Loader(str(path), work.batch, workers, order=OrderOption.RANDOM, pipelines=pipelines),
        )


def _collated(work: Workload, samples: list[dict[str, Any]]) -> Batch:
    images = [s["image"] if work.size else np.frombuffer(s["image"], np.uint8) for s in samples]
    masks = torch.from_numpy(_expanded(s["runs"] for s in samples)) if work.masks else None
    return _finished(work, images), np.array([s["label"] for s in samples]), masks


def litdata(data: Data) -> Iterator[Epoch]:
    from litdata import StreamingDataLoader, StreamingDataset
    from litdata.streaming import Cache

    work, folder = data.workload, data.folder / "litdata"
    if not (folder / "index.json").exists():
        folder.mkdir(exist_ok=True)
        cache = Cache(str(folder), chunk_bytes="64MB")
        for index in range(work.count):
            record = data.record(index)
            cache[index] = record | ({} if work.size else {"image": record["image"].tobytes()})
        cache.done()
        cache.merge()
    for options in ({}, WORKERS):
        dataset = StreamingDataset(str(folder), shuffle=True, batch_decode=0)
        loader = StreamingDataLoader(
            dataset, batch_size=work.batch, collate_fn=partial(_collated, work), **options
        )
        yield partial(iter, loader)


def tensordict(data: Data) -> Iterator[Epoch]:
    from tensordict import MemoryMappedTensor, TensorDict

    work = data.workload
    if not work.size or work.masks:  # its mapped tensors are of one size
        return
    path = data.folder / "images.bin"  # as written for the memmap gather
    shape = (work.count, *work.size, 3)
    images = MemoryMappedTensor.from_filename(path, torch.uint8, shape)
    stored = TensorDict({"image": images, "label": torch.arange(work.count)}, [work.count])

    def make(rows: np.ndarray, out: np.ndarray) -> Batch:
        batch = stored[torch.from_numpy(rows)]
        return _finished(work, batch["image"].numpy(), out), batch["label"], None

    yield from (_threaded(make, work, threads) for threads in (1, 2))


def check(data: Data, epoch: Epoch) -> None:
    """All samples come, and the first batch equals the reference, or is near it if cropped."""
    work, seen = data.workload, []
    for images, numbers, masks in epoch():
        rows = [int(number) for number in numbers]
        if not seen:
            got = images.permute(0, 2, 3, 1).numpy()
            got = got * STD + MEAN if work.normalized else got
            wanted = [data.pack[row] for row in rows]
            if work.crop or work.shift:
                means = [[x.mean() for x in got], [sample["image"].mean() for sample in wanted]]
                np.testing.assert_array_less(0.7, np.corrcoef(means)[0, 1])
            else:
                np.testing.assert_allclose(got, [sample["image"] for sample in wanted], atol=0.01)
            if work.masks:
                np.testing.assert_array_equal(
                    masks, np.concatenate([s["masks"].ravel() for s in wanted])
                )
        seen += rows
    np.testing.assert_array_equal(sorted(seen), range(work.count))


def _touched(epoch: Epoch) -> int:
    """Whole epochs, for at least a third of a second."""
    count, start = 0, time.perf_counter()
    while time.perf_counter() - start < 0.33:
        for images, _, _ in epoch():
            images.numpy()[:, -1, -1, -1].sum()
            count += len(images)
    return count


def _rate(run: Callable[[], int]) -> float:
    start = time.perf_counter()
    return run() / (time.perf_counter() - start)


def compare(data: Data) -> dict[str, float]:
    cv2.setNumThreads(0)
    torch.set_num_threads(1)
    readers = {"packer": ours, "memmap": memmap}
    if not data.workload.stock:
        readers |= {"FFCV": ffcv, "LitData": litdata, "tensordict": tensordict, "limit": limit}
    if data.workload.shift:  # the others have no such steps
        readers = {"packer": ours, "FFCV": ffcv}
    best = {}
    for name, settings in readers.items():
        epochs = list(settings(data))
        for epoch in epochs:  # this also warms it up
            (_touched if name == "limit" else partial(check, data))(epoch)
        if epochs:
            best[name] = max((partial(_touched, epoch) for epoch in epochs), key=_rate)
    return rates(best, rounds=3)
