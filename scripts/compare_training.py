"""Train one small network with our steps, with torchvision's, and with none. Needs torchvision.

Each seed gives every recipe the same first weights. torchvision's side and the validation pictures
are read from the files with Pillow, so they owe nothing to the pack.
"""

import argparse
import math
import statistics
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import torch
from bench_common import parser
from PIL import Image
from torch import nn
from torch.utils.data import DataLoader
from torchvision.transforms import v2

import packer
import reader

BATCH, SCALE = 64, (0.35, 1.0)
BILINEAR = v2.InterpolationMode.BILINEAR
NORMALIZE = v2.Compose([v2.PILToTensor(), v2.ToDtype(torch.float32, scale=True),
                        v2.Normalize([0.5], [0.5])])  # fmt: skip


class Files(torch.utils.data.Dataset[dict[str, Any]]):
    """The files of a part of a split, decoded once."""

    def __init__(self, folder: Path, part: Any, transform: Any) -> None:
        self.pictures = [Image.open(folder / path).convert("RGB") for path in part.column("path")]
        self.labels, self.transform = part.column("label").tolist(), transform

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, index: int) -> dict[str, Any]:
        return {"image": self.transform(self.pictures[index]), "label": self.labels[index]}


class BatchMixed:
    """A loader whose batches go through torchvision's mixing, which draws once for each."""

    def __init__(self, loader: Any, classes: int) -> None:
        self.loader = loader
        self.mix = v2.RandomChoice(
            [v2.MixUp(alpha=0.2, num_classes=classes), v2.CutMix(alpha=1.0, num_classes=classes)]
        )

    def __len__(self) -> int:
        return len(self.loader)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return map(self.mix, self.loader)


def our_loader(train: Any, steps: list[Any], seed: int) -> reader.Loader:
    return reader.Loader(train.augmented(steps), BATCH, True, seed=seed, drop_last=True, threads=0)


def our_steps(size: int) -> list[Any]:
    return [
        reader.RandomResizedCrop(size, SCALE),
        reader.RandomHorizontalFlip(),
        reader.TrivialAugmentWide(),
        reader.RandomErasing(0.1),
    ]


def ours(train: Any, options: argparse.Namespace, seed: int) -> Any:
    mix = reader.RandomChoice([reader.MixUp(0.2), reader.CutMix(1.0)])
    return our_loader(train, [*our_steps(options.size), mix], seed)


def hybrid(train: Any, options: argparse.Namespace, seed: int) -> Any:
    """Our steps with torchvision's mixing, to tell the two parts' effects apart."""
    return BatchMixed(our_loader(train, our_steps(options.size), seed), len(train.classes))


def torchvision(train: Any, options: argparse.Namespace, seed: int) -> Any:
    steps = v2.Compose([
        v2.RandomResizedCrop(options.size, SCALE, interpolation=BILINEAR),
        v2.RandomHorizontalFlip(),
        v2.TrivialAugmentWide(interpolation=BILINEAR),
        NORMALIZE,
        v2.RandomErasing(0.1),
    ])  # fmt: skip
    files, generator = Files(options.folder, train, steps), torch.Generator().manual_seed(seed)
    loader = DataLoader(files, BATCH, shuffle=True, drop_last=True, generator=generator)
    return BatchMixed(loader, len(train.classes))


def unaugmented(train: Any, options: argparse.Namespace, seed: int) -> Any:
    return our_loader(train, [reader.Resize(options.size), reader.CenterCrop(options.size)], seed)


RECIPES = {recipe.__name__: recipe for recipe in (ours, torchvision, hybrid, unaugmented)}


def network(classes: int, size: int) -> nn.Module:
    layers: list[nn.Module] = []
    for before, after, stride in ((3, 16, 2), (16, 32, 2), (32, 64, 1)):
        convolution = nn.Conv2d(before, after, 3, stride, 1, bias=False)
        layers += [convolution, nn.BatchNorm2d(after), nn.ReLU(inplace=True)]
    head = nn.Flatten(), nn.Linear(64 * math.ceil(size / 4) ** 2, classes)
    return nn.Sequential(*layers, *head).to(memory_format=torch.channels_last)


def fit(model: nn.Module, loader: Any, epochs: int) -> float:
    """Returns the last epoch's mean loss, which tells how hard the pictures were made."""
    optimizer = torch.optim.AdamW(model.parameters(), weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.005, epochs * len(loader))
    for _ in range(epochs):
        losses = []
        for batch in loader:
            loss = nn.functional.cross_entropy(model(batch["image"]), batch["label"])
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            schedule.step()
            losses.append(loss.item())
    return statistics.mean(losses)


@torch.inference_mode()
def accuracy(model: nn.Module, batches: Iterable[dict[str, Any]]) -> float:
    model.eval()
    right = [model(batch["image"]).argmax(1) == batch["label"] for batch in batches]
    return 100 * torch.cat(right).float().mean().item()


def packed(folder: Path, work: Path) -> reader.Dataset:
    source = {"type": "folder", "root": str(folder)}
    recipe = {"source": source, "channels": "rgb", "normalize": {"mean": 0.5, "std": 0.5}}
    pack = packer.build(recipe, work / "training.pack", workers=0, overwrite=True)["output"]
    return reader.Dataset(pack, ["image", "label"])


def main() -> None:
    arguments = parser(__doc__, coco=False)
    arguments.add_argument("folder", type=Path, help="a folder of class folders")
    arguments.add_argument("--size", type=int, default=32, help="the side that the network sees")
    arguments.add_argument("--validation", type=float, default=0.2, help="the share held out")
    arguments.add_argument("--epochs", type=int, default=15)
    arguments.add_argument("--seeds", type=int, default=3, choices=range(2, 100), metavar="N")
    arguments.add_argument("--recipes", nargs="+", choices=RECIPES, default=list(RECIPES))
    options = arguments.parse_args()
    torch.set_num_threads(1)
    dataset = packed(options.folder, options.work)
    train, validation = reader.split(dataset, [1 - options.validation, options.validation])
    central = v2.Compose([v2.Resize(options.size), v2.CenterCrop(options.size), NORMALIZE])
    held_out = list(DataLoader(Files(options.folder, validation, central), 256))
    print(f"{len(train):,} pictures to train on, {len(validation):,} to validate", flush=True)
    scores: dict[str, list[float]] = {}
    for seed in range(options.seeds):
        for name in options.recipes:
            torch.manual_seed(seed)
            model, start = network(len(dataset.classes), options.size), time.process_time()
            loss = fit(model, RECIPES[name](train, options, seed), options.epochs)
            seconds, score = time.process_time() - start, accuracy(model, held_out)
            scores.setdefault(name, []).append(score)
            result = f"{score:.2f}%, last loss {loss:.3f}, {seconds:.0f} CPU seconds"
            print(f"seed {seed} {name:12} {result}", flush=True)
    for name, own in scores.items():
        print(f"{name:12} mean {statistics.mean(own):.2f}%, deviation {statistics.stdev(own):.2f}")


if __name__ == "__main__":
    main()
