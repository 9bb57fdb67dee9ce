"""`ImageFolder` against torchvision's own."""

import copy
import pickle
import warnings

import numpy as np
import pytest
import torch
from PIL import Image, ImageFile, ImageOps
from support import MEAN, STD, noise, not_on_windows, save
from torch.utils.data import (
    ConcatDataset,
    DataLoader,
    DistributedSampler,
    Subset,
    default_collate,
    random_split,
)
from torchvision import datasets
from torchvision import transforms as T

import packer
import reader
from packer.pipeline import folder_packs
from reader.batches import host

LEVEL = 1 / 255 / STD.min()


def photo(height, width, seed):
    return np.array(Image.fromarray(noise(9, 9, 3, seed=seed)).resize((width, height))) // 2 + (
        noise(height, width, 3, seed=seed) // 2
    )


def evaluation(size=16):
    return T.Compose([T.Resize(size + 4), T.CenterCrop(size), T.ToTensor(), T.Normalize(MEAN, STD)])


def training():
    return T.Compose([T.RandomResizedCrop(16), T.RandomHorizontalFlip(), T.ToTensor()])


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("PACKER_CACHE", str(tmp_path / "cache"))


@pytest.fixture(params=["raw", "compressed"])
def storage(request, monkeypatch):
    if request.param == "compressed":
        monkeypatch.setattr(folder_packs, "available_memory", lambda: 0)
    return request.param


@pytest.fixture
def root(tmp_path):
    """Every kind of file, under names whose order has traps."""
    root, turned = tmp_path / "data", Image.Exif()
    turned[0x0112] = 6
    for seed, name in enumerate([
        "b/10.jpg", "b/9.JPEG", "b/Z.png", "b/.hidden.png", "b/a/deep/1.bmp", "b/a-b/1.webp",
        "B/1.tif", "10/1.ppm", "9/é.tiff", ".git/1.png", "b/unlisted.gif", "loose.png",
    ]):  # fmt: skip
        save(root / name, photo(90 + seed, 120 - 3 * seed, seed))
    image = Image.fromarray(photo(100, 130, 20))
    (root / "modes").mkdir()
    for mode, name in {
        "L": "gray.jpg", "CMYK": "cmyk.jpg", "P": "palette.png", "LA": "la.png", "1": "bit.png",
        "F": "float.tif",
    }.items():  # fmt: skip
        image.convert(mode).save(root / "modes" / name)
    image.save(root / "modes/turned.jpg", exif=turned)
    image.save(root / "modes/progressive.jpg", progressive=True)
    image.save(root / "modes/png.jpg", "PNG")
    image.save(root / "modes/gif.png", "GIF")
    save(root / "modes/alpha.png", noise(50, 60, 4))
    save(root / "modes/deep.png", noise(50, 60, dtype=np.uint16) // 100)
    save(root / "modes/gray.pgm", noise(50, 60))
    data = (root / "b/10.jpg").read_bytes()
    (root / "modes/gray_filled.jpg").write_bytes(data[: len(data) // 2] + b"\xff\xd9")
    (root / "modes/copy.jpg").write_bytes(data)
    return root


def assert_same(ours, theirs, atol=0.0):
    ours, theirs = list(ours), list(theirs)
    assert len(ours) == len(theirs) > 0
    for mine, other in zip(ours, theirs, strict=True):
        assert type(mine) is type(other)
        assert [type(part) for part in mine] == [type(part) for part in other]
        if isinstance(other[0], Image.Image):
            assert mine[0].mode == other[0].mode
            np.testing.assert_array_equal(mine[0], other[0])
        else:
            torch.testing.assert_close(mine[0], other[0], atol=atol, rtol=0)
        assert repr(mine[1:]) == repr(other[1:])


def test_files_labels_and_pixels(root, storage):
    ours, theirs = packer.ImageFolder(str(root)), datasets.ImageFolder(str(root))
    for name in ("classes", "class_to_idx", "samples", "imgs", "targets", "root", "extensions"):
        assert getattr(ours, name) == getattr(theirs, name), name
    assert ours.imgs is ours.samples
    assert repr(ours) == repr(theirs)
    assert_same(ours, theirs)
    assert_same([ours[-1], ours[torch.tensor(2)]], [theirs[-1], theirs[2]])
    kinds = [pack.fields["image"].storage for pack in ours._packs.packs]
    assert kinds == (["raw"] if storage == "raw" else ["jpeg", "tiles"])
    assert sum(map(len, ours._packs.packs)) == len(theirs)
    ours.transform = theirs.transform = T.PILToTensor()
    assert_same(ours, theirs)
    with pytest.raises(IndexError):
        ours[len(ours)]


def test_every_picture_of_the_corpus(corpus, monkeypatch):
    monkeypatch.setattr(folder_packs, "available_memory", lambda: 0)
    for folder in ("png", "jpeg"):
        ours, theirs = packer.ImageFolder(corpus / folder), datasets.ImageFolder(corpus / folder)
        assert_same(ours, theirs)


@not_on_windows
def test_links_and_names_that_are_no_text(root, tmp_path):
    save(tmp_path / "elsewhere/in/1.png", noise(8, 8, 3))
    (root / "linked").symlink_to(tmp_path / "elsewhere")
    (root / "b/linked").symlink_to(tmp_path / "elsewhere")
    (root / "b/\udcff.png").symlink_to(tmp_path / "elsewhere/in/1.png")
    ours, theirs = packer.ImageFolder(root), datasets.ImageFolder(root)
    assert (ours.samples, ours.root) == (theirs.samples, theirs.root)
    assert_same(ours, theirs)


def test_empty_classes_and_a_choice_of_files(root, tmp_path):
    (root / "none").mkdir()
    with pytest.raises(FileNotFoundError, match="no valid file for the classes none"):
        packer.ImageFolder(root)
    with pytest.raises(FileNotFoundError, match="no class folder"):
        packer.ImageFolder(root / "none")
    for keys in ({}, {"is_valid_file": lambda path: path.endswith(".gif")}):
        ours = packer.ImageFolder(root, allow_empty=True, **keys)
        theirs = datasets.ImageFolder(root, allow_empty=True, **keys)
        assert ours.samples == theirs.samples
        assert_same(ours, theirs)
    assert not len(packer.ImageFolder(root, allow_empty=True, is_valid_file=lambda path: False))


@pytest.mark.filterwarnings("error:ImageFolder")
def test_a_pipeline_gives_its_own_values_under_both_loaders(root, storage):
    """The pictures shrink to under a quarter, where a JPEG could be decoded at a smaller size."""
    ours, theirs = (kind(root, evaluation()) for kind in (packer.ImageFolder, datasets.ImageFolder))
    assert_same(ours, theirs, 1.01 * LEVEL)
    for loader in (DataLoader(ours, 7), reader.Loader(ours, 7), reader.Loader(ours, 7, workers=0)):
        assert_same(loader, DataLoader(theirs, 7), 1.01 * LEVEL)
    images, _ = next(iter(reader.Loader(ours, 30, dtype=torch.float16, channels_last=True)))
    assert images.dtype == torch.float16
    assert images.is_contiguous(memory_format=torch.channels_last)


def test_a_batch_takes_one_call_and_outlives_later_ones(root, monkeypatch):
    calls, write = [], host.write_pictures
    monkeypatch.setattr(host, "write_pictures", lambda fields: calls.append(write(fields)))
    ours = packer.ImageFolder(root, evaluation(64))
    batches = list(DataLoader(Subset(ours, range(16)), 4, collate_fn=list))
    assert len(calls) == 4
    assert_same([(*pair,) for batch in batches for pair in batch], [ours[i] for i in range(16)])


@pytest.mark.parametrize("workers", [0, 1])
def test_collate_functions_of_the_users(root, workers):
    def several(batch):
        batch[0][0].add_(1)
        choices = batch, batch[::-1], batch[:-1], [*batch[:-1], (batch[0][0], 3)]
        return [*map(default_collate, choices), *batch]

    ours, theirs = (k(root, evaluation(96)) for k in (packer.ImageFolder, datasets.ImageFolder))
    ours.samples = theirs.samples = ours.samples[:12]
    found = list(DataLoader(ours, 3, collate_fn=several, num_workers=workers))
    for mine, other in zip(found, DataLoader(theirs, 3, collate_fn=several), strict=True):
        assert_same(map(list, mine), map(list, other), 1.01 * LEVEL)
    batch = ours.__getitems__([0, 1])
    assert default_collate(batch)[0].data_ptr() == batch[0][0].data_ptr()


def test_workers_and_a_distributed_sampler(root):
    ours, theirs = (kind(root, evaluation()) for kind in (packer.ImageFolder, datasets.ImageFolder))
    sampler = DistributedSampler(ours, 2, 1)
    expected = list(DataLoader(theirs, 4, sampler=sampler))
    assert_same(DataLoader(ours, 4, sampler=sampler, num_workers=1), expected, 1.01 * LEVEL)
    assert_same(reader.Loader(ours, 4, sampler=sampler, workers=1), expected, 1.01 * LEVEL)


def test_draws_follow_the_seed_in_copies_too(root):
    def epoch(dataset, seed):
        torch.manual_seed(seed)
        return torch.cat([images for images, _ in DataLoader(dataset, 8)])

    ours = packer.ImageFolder(root, training())
    for other in (ours, pickle.loads(pickle.dumps(ours)), copy.deepcopy(ours), copy.copy(ours)):
        assert other._steps()
        assert torch.equal(epoch(ours, 1), epoch(other, 1))
    assert not torch.equal(epoch(ours, 1), epoch(ours, 2))
    assert not torch.equal(ours[0][0], ours[0][0])


@pytest.mark.filterwarnings("error:ImageFolder")
def test_later_changes_are_honoured(root, tmp_path):
    def changed(kind):
        dataset = kind(root, training(), target_transform=lambda label: label + 100)
        part = random_split(dataset, [0.5, 0.5], torch.Generator().manual_seed(0))[0]
        part.dataset.transform = evaluation()
        part[0]
        dataset.transform.transforms.insert(2, T.RandomVerticalFlip(1))
        dataset.transform.transforms[1].size = (12, 10)
        dataset.samples = [(path, label % 2) for path, label in reversed(dataset.samples)]
        dataset.samples[part.indices[1]] = (save(tmp_path / "new.png", photo(40, 50, 0)), 7)
        dataset.targets[0] = 9  # which reading ignores
        return ConcatDataset([part, kind(root, dataset.transform)])

    ours, theirs = changed(packer.ImageFolder), changed(datasets.ImageFolder)
    for loader in (DataLoader(ours, 5), reader.Loader(ours, 5)):
        assert_same(loader, DataLoader(theirs, 5), 1.01 * LEVEL)


def test_targets_of_other_kinds(root):
    def one_hot(label):
        return torch.eye(9)[label]

    ours, theirs = (
        k(root, evaluation(), one_hot) for k in (packer.ImageFolder, datasets.ImageFolder)
    )
    both = reader.Loader(ConcatDataset([ours, ours]), 9)
    assert_same(both, DataLoader(ConcatDataset([theirs, theirs]), 9), 1.01 * LEVEL)


def test_subclasses(root):
    def made(base, transform):
        class WithPaths(base):
            def find_classes(self, directory):
                return ["modes", "b"], {"modes": 0, "b": 5}

            def __getitem__(self, index):
                width = self.loader(self.samples[index][0]).width
                return *super().__getitem__(index), width

        return WithPaths(root, transform)

    ours, theirs = made(packer.ImageFolder, evaluation()), made(datasets.ImageFolder, evaluation())
    for loader in (DataLoader(ours, 5), reader.Loader(ours, 5)):
        assert_same(loader, DataLoader(theirs, 5), 1.01 * LEVEL)
    subclass, plain = made(packer.ImageFolder, training()), packer.ImageFolder(root, training())
    plain.samples = subclass.samples
    first, second = (next(iter(reader.Loader(one, 5, seed=3)))[0] for one in (subclass, plain))
    assert torch.equal(first, second)


def test_another_transform_runs_on_a_pil_image_and_says_so_once(root):
    transform = T.Compose([T.Lambda(ImageOps.exif_transpose), training()])
    with warnings.catch_warnings(record=True, action="always") as said:
        ours, batches = packer.ImageFolder(root, transform), []
        for dataset in (pickle.loads(pickle.dumps(ours)), datasets.ImageFolder(root, transform)):
            torch.manual_seed(0)
            batches.append(list(DataLoader(dataset, 6)))
        images, labels = next(iter(reader.Loader(ours, 6)))
    assert_same(*batches)
    assert (images.shape, labels.tolist()) == ((6, 3, 16, 16), ours.targets[:6])
    (told,) = [one for one in said if "ImageFolder" in str(one.message)]
    assert "Lambda" in str(told.message)
    assert told.filename == __file__
    with pytest.warns(UserWarning, match="gives a PIL image"):
        ours.transform = T.Resize(8)
    assert_same(ours, datasets.ImageFolder(root, T.Resize(8)))


def test_a_loader_of_the_users(root, tmp_path):
    def gray(path):
        return Image.open(path).convert("L")

    with pytest.warns(UserWarning, match="its loader reads the files"):
        ours = packer.ImageFolder(root, T.ToTensor(), loader=gray)
    assert_same(ours, datasets.ImageFolder(root, T.ToTensor(), loader=gray))
    assert not (tmp_path / "cache").exists()
    assert packer.ImageFolder(root, T.ToTensor(), loader=datasets.folder.default_loader)._steps()


def test_a_broken_file_fails_only_when_it_is_read(root, storage, monkeypatch):
    (root / "10/0.jpg").write_bytes((root / "b/10.jpg").read_bytes()[:3000])
    (root / "b/empty.png").touch()
    ours, theirs = (kind(root, evaluation()) for kind in (packer.ImageFolder, datasets.ImageFolder))
    assert ours.samples == theirs.samples
    with pytest.raises(OSError, match="truncated"):
        ours[1]
    with pytest.raises(Image.UnidentifiedImageError):
        list(DataLoader(Subset(ours, range(2, len(ours))), 4))
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)
    first = [[next(iter(loader))] for loader in (reader.Loader(ours, 4), DataLoader(theirs, 4))]
    assert_same(*first, 1.01 * LEVEL)
