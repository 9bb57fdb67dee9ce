"""What every back end does. Each reads the same records of the planner."""

from abc import ABC, abstractmethod
from contextlib import AbstractContextManager, nullcontext

from reader.batches.collation import Batch
from reader.batches.memory import Memory
from reader.batches.pictures import Layout

_NOTHING = nullcontext()


class Backend(ABC):
    memory: Memory  # for the small fields
    layout: Layout

    @abstractmethod
    def finish(self, batch: Batch) -> Batch:
        """Write the pictures and masks, and make tensors of all arrays."""

    @abstractmethod
    def for_transforms(self, scratch: Memory | None) -> "Backend":
        """The back end that makes the samples which a transform gets."""

    def making(self) -> AbstractContextManager[None]:
        """Surrounds the making of one batch, on the thread that makes it."""
        return _NOTHING

    def deliver(self, batch: Batch) -> Batch:
        """Runs on the caller's thread."""
        return batch
