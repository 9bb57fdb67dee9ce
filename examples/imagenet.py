"""Train a classifier on DATA/train and DATA/val, as one does with torchvision's ImageFolder.

    python examples/imagenet.py DATA --arch resnet18 --epochs 90

Only the import of `ImageFolder` is packer's. Under torchrun, each process takes its share.
"""

import argparse
import os
import time

import torch
from torch import distributed, nn
from torch.utils.data import DataLoader, DistributedSampler
from torchvision import models, transforms

from packer import ImageFolder  # in place of: from torchvision.datasets import ImageFolder

TO_TENSOR = [
    transforms.ToTensor(),
    transforms.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]),
]


def training_transform(size):
    moves = [transforms.RandomResizedCrop(size), transforms.RandomHorizontalFlip()]
    return transforms.Compose(moves + TO_TENSOR)


def validation_transform(size):
    moves = [transforms.Resize(size * 8 // 7), transforms.CenterCrop(size)]
    return transforms.Compose(moves + TO_TENSOR)


def run_epoch(model, loader, device, optimizer=None):
    """The mean loss and the accuracy. It trains if it has an optimizer."""
    model.train(optimizer is not None)
    sums = torch.zeros(2, device=device)
    seen = 0
    for images, labels in loader:
        images, labels = images.to(device, non_blocking=True), labels.to(device, non_blocking=True)
        with torch.set_grad_enabled(model.training):
            scores = model(images)
            loss = nn.functional.cross_entropy(scores, labels)
        if optimizer:
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        sums += torch.stack([loss.detach() * len(labels), (scores.argmax(1) == labels).sum()])
        seen += len(labels)
    return (sums / seen).tolist()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data")
    parser.add_argument("--arch", default="resnet18")
    parser.add_argument("--epochs", type=int, default=90)
    parser.add_argument("--batch-size", type=int, default=256)
    parser.add_argument("--lr", type=float, default=0.1)
    parser.add_argument("--size", type=int, default=224)
    parser.add_argument("--workers", type=int, default=4)
    args = parser.parse_args()

    torch.manual_seed(int(os.environ.get("RANK", 0)))
    gpu, ranks = torch.cuda.is_available(), "RANK" in os.environ
    device = torch.device(f"cuda:{os.environ.get('LOCAL_RANK', 0)}" if gpu else "cpu")
    if gpu:
        torch.cuda.set_device(device)
    if ranks:
        distributed.init_process_group("nccl" if gpu else "gloo")

    train = ImageFolder(os.path.join(args.data, "train"), training_transform(args.size))
    val = ImageFolder(os.path.join(args.data, "val"), validation_transform(args.size))
    sampler = DistributedSampler(train) if ranks else None
    options = {"batch_size": args.batch_size, "num_workers": args.workers, "pin_memory": gpu}
    train_loader = DataLoader(train, shuffle=not ranks, sampler=sampler, **options)
    val_loader = DataLoader(val, **options)

    model = models.get_model(args.arch, num_classes=len(train.classes)).to(device)
    trained = nn.parallel.DistributedDataParallel(model) if ranks else model
    optimizer = torch.optim.SGD(model.parameters(), args.lr, momentum=0.9, weight_decay=1e-4)
    schedule = torch.optim.lr_scheduler.StepLR(optimizer, 30)
    for epoch in range(args.epochs):
        if sampler:
            sampler.set_epoch(epoch)
        start = time.perf_counter()
        loss, _ = run_epoch(trained, train_loader, device, optimizer)
        rate = len(train) / (time.perf_counter() - start)
        schedule.step()
        if not ranks or distributed.get_rank() == 0:
            _, accuracy = run_epoch(model, val_loader, device)
            print(f"epoch {epoch}: loss {loss:.3f}, accuracy {accuracy:.1%}, {rate:,.0f} samples/s")
    if ranks:
        distributed.destroy_process_group()


if __name__ == "__main__":
    main()
