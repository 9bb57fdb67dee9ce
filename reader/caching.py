"""A `cached_property` that is safe across threads and forks, and stays out of pickles."""

from functools import cached_property
from typing import Any, TypeVar

T = TypeVar("T")


class cached(cached_property[T]):
    """Python 3.11's holds one lock for all instances, which a forked worker can inherit taken."""

    def __get__(self, instance: Any, owner: Any = None) -> T:  # type: ignore[override]
        if instance is None:
            return self  # type: ignore[return-value]
        return vars(instance).setdefault(self.attrname, self.func(instance))


class Pickled:
    """Pickles without its `cached` attributes, which are worked out again when needed."""

    def __getstate__(self) -> dict[str, Any]:
        kind = type(self)
        return {k: v for k, v in vars(self).items() if not isinstance(getattr(kind, k, 0), cached)}
