"""A `Loader` under accelerate. Run as a script, this file checks it on several processes."""

import itertools
import runpy
import sys
from pathlib import Path

import pytest
import torch
from accelerate import Accelerator, DataLoaderConfiguration
from accelerate import skip_first_batches as skip  # before reader, and by another name
from accelerate.state import AcceleratorState, GradientState
from accelerate.utils import gather_object
from torch.utils.data import BatchSampler, DataLoader, DistributedSampler, RandomSampler

import reader


@pytest.fixture(autouse=True)
def fresh_state():
    yield
    AcceleratorState._reset_state(reset_partial_state=True)
    GradientState._reset_state()


def augmented(path):
    return reader.Dataset(path, augment=[reader.RandomResizedCrop(8)])


def contents(batches):
    return [(batch["image_id"].tolist(), batch["image"].tolist()) for batch in batches]


def stepped(accelerator, loader):
    """For each batch, whether the optimizer steps."""
    steps = []
    for _ in loader:
        with accelerator.accumulate():
            steps.append(accelerator.sync_gradients)
    return steps


def check_resuming(accelerator, make, folder):
    whole = accelerator.prepare(make())
    epochs = [contents(whole) for _ in range(3)]
    assert epochs[0] != epochs[1]
    accelerator.free_memory()
    stopped = accelerator.prepare(make())
    list(stopped)
    list(itertools.islice(stopped, 2))
    accelerator.save_state(folder)
    accelerator.wait_for_everyone()
    for way in ("state", "state and skip", "epoch and skip"):
        accelerator.free_memory()
        loader = accelerator.prepare(make())
        accelerator.load_state(folder) if "state" in way else loader.set_epoch(1)
        rest = accelerator.skip_first_batches(loader, 2) if "skip" in way else loader
        assert contents(rest) == epochs[1][2:], way
        assert contents(loader) == epochs[2], way
    accelerator.wait_for_everyone()
    accelerator.free_memory()


def orders(dataset):
    return [
        lambda: reader.Loader(dataset, 3, shuffle=True),
        lambda: reader.Loader(dataset, 3, sampler=RandomSampler(dataset)),
        lambda: reader.Loader(dataset, 3, sampler=reader.RepeatSampler(dataset)),
        lambda: reader.Loader(dataset, batch_sampler=reader.BucketSampler(dataset, 3, [(16, 16)])),
    ]


def test_the_last_batches_step_as_with_a_data_loader(shapes):
    accelerator, dataset = Accelerator(cpu=True, gradient_accumulation_steps=4), augmented(shapes)
    ours, theirs = accelerator.prepare(
        reader.Loader(dataset, 3), DataLoader(dataset, 3, collate_fn=reader.collate)
    )
    assert accelerator.prepare(ours) is ours
    assert (len(ours), ours.batch_size, ours.total_batch_size, ours.dataset) == (7, 3, 3, dataset)
    for _ in range(2):
        steps = stepped(accelerator, ours)
        assert steps == stepped(accelerator, theirs) == [n in (3, 6) for n in range(7)]
    assert len(skip(ours, 2)) == len(skip(theirs, 2)) == 5
    assert stepped(accelerator, skip(ours, 2)) == stepped(accelerator, skip(theirs, 2))
    next(iter(ours))
    assert not accelerator.gradient_state.in_dataloader


def test_skipped_batches_are_not_made(shapes):
    seen = []
    dataset = reader.Dataset(shapes, transform=lambda s: seen.append(int(s["image_id"])) or s)
    assert len(list(skip(skip(reader.Loader(dataset, 4), 1), 2))) == 2
    assert sorted(seen) == list(range(112, 120))


def test_resuming(shapes, tmp_path):
    for make in orders(augmented(shapes)):
        check_resuming(Accelerator(cpu=True), make, tmp_path)


def test_batches_arrive_on_the_accelerators_device(shapes, monkeypatch):
    monkeypatch.setenv("ACCELERATE_TORCH_DEVICE", "meta")
    loader = reader.Loader(augmented(shapes), 20)
    (placed,), (left,) = Accelerator().prepare(loader, loader, device_placement=[None, False])
    assert placed["image"].is_meta and placed["boxes"].values.is_meta
    assert left["image"].is_cpu
    assert placed["path"] == left["path"]


def test_accelerate_is_imported_only_by_the_program(shapes):
    from support import python

    code = """
import sys, reader
loader = reader.Loader(reader.Dataset(sys.argv[1]), 3)
assert "accelerate" not in sys.modules
from accelerate import Accelerator, skip_first_batches
print(len(skip_first_batches(Accelerator(cpu=True).prepare(loader), 2)))
"""
    assert python(code, shapes.path).strip() == "5"


def test_the_example_learns(examples, capsys):
    runpy.run_path(str(examples / "ecosystem/accelerate_loop.py"))
    lines = capsys.readouterr().out.splitlines()
    assert all(" 36 samples" in line for line in lines)
    assert float(lines[-1].split()[-1]) < 0.7 * float(lines[0].split()[-1])


def test_two_processes(shapes, tmp_path):
    from servers import torchrun

    assert torchrun(__file__, 2, shapes.path, tmp_path).count("checked") == 2


def on_two_processes(path, folder):
    dataset = augmented(path).select(range(19))
    early = [make() for make in orders(dataset)]  # before there are ranks
    accelerator, every = Accelerator(cpu=True, gradient_accumulation_steps=3), list(range(100, 119))
    assert accelerator.num_processes == 2
    torch.manual_seed(accelerator.process_index)

    def gathered(loader):
        loader = accelerator.prepare(loader)
        steps = [accelerator.gather_for_metrics(batch["image_id"]).tolist() for batch in loader]
        assert len(steps) == len(loader)
        return [number for step in steps for number in step]

    for size, drop_last in itertools.product((1, 3, 4, 5, 32), (False, True)):
        theirs = gathered(DataLoader(dataset, size, drop_last=drop_last, collate_fn=reader.collate))
        assert theirs == every or drop_last
        batches = BatchSampler(range(19), size, drop_last)
        assert gathered(reader.Loader(dataset, size, drop_last=drop_last)) == theirs
        assert gathered(reader.Loader(dataset, batch_sampler=batches)) == theirs
    own = RandomSampler(dataset, generator=torch.Generator().manual_seed(accelerator.process_index))
    for loader in (*early[:2], orders(dataset)[0](), reader.Loader(dataset, 3, sampler=own)):
        assert sorted(gathered(loader)) == every
    divided = reader.Loader(dataset, 3, sampler=DistributedSampler(dataset))
    for loader in (*early, *(make() for make in orders(dataset)), divided):
        assert stepped(accelerator, accelerator.prepare(loader)) == [False, False, True, True]
    assert set(gathered(divided)) == set(every)
    buckets = reader.BucketSampler(dataset, 3, [(16, 16)])
    with pytest.raises(reader.PackError, match=r"write reader\.Loader"):
        accelerator.prepare(DataLoader(dataset, batch_sampler=buckets))

    accelerator.free_memory()
    for make in orders(dataset):
        check_resuming(accelerator, make, folder)

    accelerator.dataloader_config = DataLoaderConfiguration(split_batches=True)
    assert len(accelerator.prepare(reader.Loader(dataset, 4))) == 5
    assert gathered(reader.Loader(dataset, 4)) == every
    accelerator.dataloader_config = DataLoaderConfiguration(even_batches=False)
    for sampler in (None, range(19)):
        loader = accelerator.prepare(reader.Loader(dataset, 3, sampler=sampler))
        batches = [batch["image_id"].tolist() for batch in loader]
        assert len(batches) == len(loader)
        assert sorted(itertools.chain(*gather_object(batches))) == every
    print("checked")
    accelerator.end_training()


if __name__ == "__main__":
    on_two_processes(*map(Path, sys.argv[1:]))
