"""`packer.ImageFolder`: torchvision's, served from packs in the user's cache."""

import os
import sys
import traceback
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, SupportsIndex

import numpy as np
import torch

from packer.commands.folder_collation import members_of
from packer.commands.folder_steps import FolderSteps
from packer.pipeline.folder_packs import FolderPacks
from packer.sources.image_folder import EXTENSIONS, class_names, labelled_paths
from packer.stamps import stamp_of
from reader.batches.backend import Backend
from reader.batches.collation import Batch, stack
from reader.batches.host import HostBackend
from reader.batches.memory import Memory, ReusedMemory
from reader.batches.sharing import worker_memory
from reader.caching import cached
from reader.datasets import indexing
from reader.datasets.base import BatchReader, Request, checked_indices
from reader.errors import PackError
from reader.format.manifest import Field
from reader.loading.tuples import as_fields
from reader.store.cache_folder import cache_folder
from reader.store.pack import checked_index

Folder = str | os.PathLike[str]
Function = Callable[[Any], Any]
_IMAGE, _TARGET = as_fields((0, 0))
_USUAL_LOADERS = [f"torchvision.datasets.folder.{name}_loader" for name in ("default", "pil")]


class _Verdict(NamedTuple):
    transform: Function | None
    steps: FolderSteps | None  # None if it must run as it is


class ImageFolder(BatchReader):
    """Stands in for torchvision's: (image, label) for each picture in the class folders of `root`.

    It has the same `classes`, `class_to_idx`, `samples`, `imgs`, `targets` and order. The pictures
    are packed without loss on first use, and again when files change, in the folder `cache`. That
    is by default $PACKER_CACHE, or else dataset-packer in the user's cache.

    A `transform` of torchvision or timm becomes compiled steps. Any other runs on a PIL image, with
    one warning. `target_transform` is called on each label. `is_valid_file` chooses paths in place
    of the usual extensions, and `allow_empty` lets a class have none. A `loader` of your own reads
    each file itself, so that nothing is packed.
    """

    transform: Function | None

    def __init__(
        self,
        root: Folder,
        transform: Function | None = None,
        target_transform: Function | None = None,
        *,
        cache: Folder | None = None,
        loader: Callable[[str], Any] | None = None,
        is_valid_file: Callable[[str], bool] | None = None,
        allow_empty: bool = False,
    ) -> None:
        self.root = os.path.expanduser(root) if isinstance(root, str) else root
        self.extensions = None if is_valid_file else EXTENSIONS
        self.classes, self.class_to_idx = self.find_classes(self.root)
        self.samples = self.imgs = self.make_dataset(
            self.root,
            class_to_idx=self.class_to_idx,
            extensions=self.extensions,
            is_valid_file=is_valid_file,
            allow_empty=allow_empty,
        )
        self.targets = [sample[1] for sample in self.samples]
        loader = None if _full_name(loader) in _USUAL_LOADERS else loader
        paths = [] if loader else [str(sample[0]) for sample in self.samples]
        self._packs = FolderPacks(os.path.expanduser(root), paths, cache_folder(cache))
        self._told: set[str] = set()
        self.loader = loader or self._packs.load
        self.transform, self.target_transform = transform, target_transform

    def find_classes(self, directory: Folder) -> tuple[list[str], dict[str, int]]:
        """The names of the folders in `directory`, and their labels. A subclass may choose."""
        names = class_names(directory)
        return names, {name: label for label, name in enumerate(names)}

    @staticmethod
    def make_dataset(
        directory: Folder,
        class_to_idx: dict[str, int],
        extensions: str | Sequence[str] | None = None,
        is_valid_file: Callable[[str], bool] | None = None,
        allow_empty: bool = False,
    ) -> list[tuple[str, int]]:
        """(path, label) for each file under `directory` in a class of `class_to_idx`.

        Either `extensions` or `is_valid_file` chooses them. `allow_empty` lets a class have none.
        """
        if (extensions is None) == (is_valid_file is None):
            raise ValueError("give one of extensions and is_valid_file")
        ends = (extensions,) if isinstance(extensions, str) else tuple(extensions or ())
        wanted = is_valid_file or (lambda path: path.lower().endswith(ends))
        return labelled_paths(directory, class_to_idx, wanted, allow_empty)

    def __setattr__(self, name: str, value: object) -> None:
        super().__setattr__(name, value)
        if name in ("transform", "loader") and {"transform", "loader", "_told"} <= {*vars(self)}:
            self._steps()  # it warns now and here, rather than in each worker

    def __len__(self) -> int:
        return len(self.samples)

    def __repr__(self) -> str:
        lines = [f"Number of datapoints: {len(self)}", f"Root location: {self.root}"]
        lines += f"Transform: {self.transform!r}".splitlines() if self.transform else []
        return "\n    ".join([f"Dataset {type(self).__name__}", *lines])

    def __getitem__(self, index: SupportsIndex) -> Any:
        row = checked_index(index, len(self.samples))
        if (sample := indexing.of_running_batch(self, row, mixed=False)) is not None:
            return sample
        images, targets = self._samples_of(np.array([row]), None, HostBackend(self._sample_memory))
        return images[0], targets[0]

    def __getitems__(self, indices: Sequence[int]) -> list[Any]:
        """What a `DataLoader` calls. One call of the kernels makes all the pictures."""
        if self._subclassed:
            return [self[index] for index in indices]
        rows = checked_indices(indices, len(self.samples))
        memory = worker_memory() if torch.utils.data.get_worker_info() else self._batch_memory
        images, targets = self._samples_of(rows, None, HostBackend(memory))
        if isinstance(images, torch.Tensor):
            return members_of(images, targets)
        return list(zip(images, targets, strict=True))

    @cached
    def _batch_memory(self) -> Memory:
        return ReusedMemory(spares=2)

    @cached
    def _sample_memory(self) -> Memory:
        return ReusedMemory(spares=256)  # for a batch that is read sample by sample

    @cached
    def _verdict(self) -> _Verdict:
        return _Verdict(None, None)

    def _steps(self) -> FolderSteps | None:
        """The compiled equal of the transform as it is now, if there is one."""
        transform, (judged, steps) = self.transform, self._verdict
        if self.loader != self._packs.load and _full_name(self.loader) not in _USUAL_LOADERS:
            self._tell("its loader reads the files", "leave out loader")
            return None
        if transform is judged and (not steps or (transform and steps.suit(transform))):
            return steps
        try:
            steps = None if transform is None else FolderSteps(transform, self._packs.packs)
        except PackError as error:
            reason = str(error).partition("; ")[0]
            self._tell(f"its transform runs in Python, as {reason}", "see docs/imagefolder.md")
            steps = None
        self._verdict = _Verdict(transform, steps)
        return steps

    def _tell(self, reason: str, advice: str) -> None:
        if reason not in self._told:
            self._told.add(reason)
            message = f"ImageFolder({str(self.root)!r}) is off the fast path: {reason}; {advice}"
            frames = enumerate(traceback.walk_stack(sys._getframe()), 1)
            outside = (n for n, (frame, _) in frames if frame.f_globals is not globals())
            warnings.warn(message, stacklevel=next(outside))

    def _samples_of(
        self, indices: np.ndarray, keys: np.ndarray | None, backend: Backend
    ) -> tuple[Sequence[Any] | torch.Tensor, list[Any]]:
        """The images and the targets. Without `keys`, the draws come from torch's generator."""
        samples = [self.samples[index] for index in indices.tolist()]
        if not (steps := self._steps()):
            pairs = [(self._in_python(path), self._target(label)) for path, label in samples]
            return [image for image, _ in pairs], [target for _, target in pairs]
        if keys is None:
            keys = self._request(indices).keys if steps.draws else np.zeros(len(indices), np.uint64)
        pictures = self._pictures(steps, Request(indices, keys), backend.memory)
        images = backend.finish({_IMAGE: pictures})[_IMAGE]
        return images, [self._target(label) for _, label in samples]

    def _pictures(self, steps: FolderSteps, request: Request, memory: Memory) -> object:
        paths = [self.samples[index][0] for index in request.indices.tolist()]
        places = self._packs.places([str(path) for path in paths])
        return steps.read(places, request, memory, lambda place: self._in_python(paths[place]))

    def _in_python(self, path: str) -> Any:
        image = self.loader(path)
        return image if self.transform is None else self.transform(image)

    def _target(self, label: int) -> Any:
        return label if self.target_transform is None else self.target_transform(label)

    # What a `Loader` asks of its dataset.

    @property
    def _subclassed(self) -> bool:
        return type(self).__getitem__ is not ImageFolder.__getitem__

    @property
    def _by_sample(self) -> bool:
        return self._subclassed or not self._steps()

    @property
    def _returned(self) -> dict[str, Field]:
        return {_IMAGE: Field("image", "uint8", (None, None, 3), "raw")}

    @property
    def _fingerprint(self) -> object:
        """Not the packs' ids, which depend on the storage that fits this machine."""
        some = self.samples[:: max(len(self.samples) // 64, 1)]
        return stamp_of(ascii([(os.path.basename(path), str(label)) for path, label in some]))

    def _plain_samples(self, request: Request, backend: Backend) -> Iterator[Any]:
        return zip(*self._samples_of(request.indices, request.keys, backend), strict=True)

    def _read(self, request: Request, memory: Memory) -> Batch:
        if not (steps := self._steps()):
            raise PackError("the transform was replaced in mid-batch; do that between epochs")
        targets = [self._target(self.samples[index][1]) for index in request.indices.tolist()]
        if all(type(target) is int for target in targets):
            labels = np.array(targets, np.int64)
        else:
            labels = stack([{_TARGET: target} for target in targets])[_TARGET]
            labels = labels.numpy() if isinstance(labels, torch.Tensor) else labels
        return {_IMAGE: self._pictures(steps, request, memory), _TARGET: labels}


def _full_name(function: object) -> str:
    return f"{getattr(function, '__module__', '')}.{getattr(function, '__name__', '')}"
