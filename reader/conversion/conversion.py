"""`Conversion`: what a table's entry knows of the pipeline so far, and how it refuses."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np
from numpy.typing import ArrayLike

from reader.augment.containers import RandomApply, RandomChoice
from reader.augment.step import Augment, full_range
from reader.conversion.mask_fills import FillingMasks
from reader.errors import Unconvertible
from reader.format.manifest import Field

# Takes one of a library's steps, and gives our equal: one step, or a list of any number.
Entry = Callable[[Any, "Conversion"], Augment | list[Augment]]
Table = Mapping[str, Entry]  # by the name of their class


class Scale(NamedTuple):
    """A pipeline's values are (source - `mean`) / `std`: float32, or else in the source's dtype."""

    step: str  # the name of the last one that changed it
    floats: bool
    mean: tuple[float, ...] = (0.0,)
    std: tuple[float, ...] = (1.0,)

    def to_source(self, values: ArrayLike) -> np.ndarray:
        return np.multiply(values, self.std) + self.mean


class Conversion:
    """One walk along a pipeline. Our steps all work in the source's units, so it keeps the `scale`
    that theirs would have made, and `final` is the one that an earlier walk has ended with."""

    def __init__(
        self, fields: Mapping[str, Field], convert: Entry, final: Scale | None = None
    ) -> None:
        self.fields, self._convert, self.final = fields, convert, final
        self.scale: Scale | None = None  # while no step has named one
        self.name = ""  # of the step that is being converted
        self.foreign = False  # whether some step so far was another library's

    def refuse(self, problem: str) -> NoReturn:
        raise Unconvertible(self.name, problem)

    def require(self, step: object, **wanted: object) -> None:
        """Refuse a step whose arguments are not these."""
        for key, value in wanted.items():
            if (given := getattr(step, key)) != value:
                self.refuse(f"has an equal here only with {key}={value!r}, not {given!r}")

    def steps(self, parts: Iterable[object]) -> list[Augment]:
        """Our equals of some steps in a row, which may be of any library."""
        steps, name = [], self.name
        for part in parts:
            ours = self._convert(part, self)
            steps += ours if isinstance(ours, list) else [ours]
        self.name = name
        return steps

    def branch(self, parts: Iterable[object]) -> list[Augment]:
        """As `steps`, for those that only some samples take."""
        before, steps = self.scale, self.steps(parts)
        if self.scale != before:
            self.refuse("leaves the scale of the values to chance; put that step outside it")
        return steps

    def maybe(self, steps: Sequence[Augment], p: float) -> list[Augment]:
        """All of our `steps`, with probability `p`."""
        return [RandomApply(steps, p)] if steps and p < 1 else list(steps)

    def one_of(
        self, branches: Sequence[Sequence[Augment]], weights: Sequence[float] | None = None
    ) -> list[Augment]:
        """One of several lists of our steps, of which some may be empty."""
        every = list(zip(branches, weights or [1.0] * len(branches), strict=True))
        if not (kept := [(steps, weight) for steps, weight in every if steps and weight]):
            return []
        choices = [steps[0] if len(steps) == 1 else RandomApply(steps, 1) for steps, _ in kept]
        chances = [weight for _, weight in kept]
        choice = RandomChoice(choices, chances) if len(kept) > 1 else choices[0]
        return self.maybe([choice], sum(chances) / sum(weight for _, weight in every))

    def has(self, kind: str) -> bool:
        """Whether a field of that kind is read."""
        return any(field.kind == kind for field in self.fields.values())

    @property
    def images(self) -> list[Field]:
        return [field for field in self.fields.values() if field.kind == "image"]

    @property
    def white(self) -> float:
        """In the source's units. Floats are taken to go up to 1, as the other libraries do."""
        if len(whites := {full_range(field) or 1.0 for field in self.images}) > 1:
            self.refuse("would treat images of different depths alike; read fewer with fields=")
        return next(iter(whites), 255.0)

    @property
    def floats(self) -> bool:
        """Whether a step has turned the values into floats."""
        return bool(self.scale and self.scale.floats)

    def keep_dtype(self) -> None:
        """For a step that makes a tensor, and leaves its values as they are."""
        self.scale = self.scale or Scale(self.name, floats=False)

    def normalize(self, mean: ArrayLike, std: ArrayLike) -> None:
        """For a step after which the values are (those before it - `mean`) / `std`, as floats."""
        before = self.scale or Scale(self.name, floats=False)
        mean, std = (np.ravel(np.asarray(values, np.float64)) for values in (mean, std))
        for field in self.images:
            if not {len(mean), len(std)} <= {1, field.channels}:
                self.refuse(
                    f"has {len(mean)} means and {len(std)} stds for pictures with {field.channels} "
                    "channel(s); give one for each, or set channels in the recipe"
                )
        if not (np.isfinite([*mean, *std]).all() and (std > 0).all()):
            self.refuse("needs a finite mean, and a std above 0")
        shift, spread = before.to_source(mean).tolist(), (std * before.std).tolist()
        self.scale = Scale(self.name, True, tuple(shift), tuple(spread))

    def require_plain(self) -> None:
        """For a colour step, which takes floats to go from 0 to 1."""
        scale = self.scale
        if not all(map(full_range, self.images)):
            self.refuse("clips at white, which CT and HDR pictures lack; use a step of reader")
        if scale and scale.floats and ({*scale.mean}, {*scale.std}) != ({0}, {self.white}):
            self.refuse(f"takes floats from 0 to 1, which {scale.step} does not give; put it first")

    def require_final(self) -> None:
        """For a step that writes standard normal noise."""
        if not (self.floats and self.scale and self.final):
            self.refuse("writes noise into floats; put it after the steps that scale the values")
        if self.final.step and self.scale[1:] != self.final[1:]:
            self.refuse(f"has an equal here only after {self.final.step}")

    def levels(self, values: ArrayLike) -> tuple[float, ...]:
        """A fill or a threshold, from the units of the values so far to the source's."""
        source = self.scale.to_source(values) if self.scale else np.asarray(values, np.float64)
        whole = all(field.dtype in ("uint8", "uint16") for field in self.images)
        return tuple(np.ravel(np.rint(source) if whole and self.floats else source).tolist())

    def final_values(self, values: ArrayLike) -> tuple[float, ...]:
        """From the units of the values so far to those of the result, as `RandomErasing` takes."""
        if not (self.scale and self.final):
            self.refuse("needs to know the scale of the values; put it after the step to a tensor")
        source = self.scale.to_source(values)
        return tuple(((source - self.final.mean) / self.final.std).tolist())

    def filling_masks(self, step: Augment, fill: ArrayLike) -> Augment:
        """Our `step`, with their `fill` for what it uncovers of masks."""
        if not (self.has("mask") or self.has("instance_masks")):
            return step
        value, *others = np.unique(fill).tolist()
        if others or value % 1 or (value and self.has("instance_masks")):
            self.refuse(f"would fill masks with {fill!r}; give them a fill of their own, such as 0")
        return FillingMasks(step, value) if self.has("mask") else step
