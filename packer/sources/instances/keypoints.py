"""The field of keypoints, and which of them change places in a mirror."""

from collections.abc import Sequence

from msgspec import UNSET

from packer import text
from packer.errors import RecipeError
from packer.recipe.instance_keys import Coco, LabelMe, Yolo
from packer.recipe.yaml_parsing import KeyPath
from reader.format.manifest import Field
from reader.format.sides import order_by_names


def keypoint_field(
    source: Coco | Yolo | LabelMe,
    count: int,
    names: tuple[str, ...],
    skeleton: tuple[tuple[int, int], ...] = (),
    flip_order: tuple[int, ...] = (),
) -> Field:
    """The recipe's `flip_pairs` go before the data's own `flip_order`, and that before names."""
    if source.flip_pairs is not UNSET:
        flip_order = order_by_pairs(source.flip_pairs, names, count, ("source",))
    return Field(
        "keypoints",
        "float32",
        (None, count, 3),
        per_instance=True,
        keypoint_names=names,
        skeleton=skeleton,
        flip_order=flip_order or order_by_names(names),
    )


def order_by_pairs(
    pairs: Sequence[tuple[int | str, int | str]], names: Sequence[str], count: int, under: KeyPath
) -> tuple[int, ...]:
    """From the key `flip_pairs`, which stands `under` other keys."""
    key = (*under, "flip_pairs")

    def place(point: int | str) -> int:
        if point in names:
            return names.index(str(point))
        if isinstance(point, int) and 0 <= point < count:
            return point
        advice = text.suggestion(point, names) or f"; give numbers from 0 to {count - 1}"
        raise RecipeError(f"there is no keypoint {point!r}{advice}", key)

    order = list(range(count))
    for pair in pairs:
        first, second = map(place, pair)
        if order[first] not in (first, second) or order[second] not in (first, second):
            raise RecipeError(f"a keypoint of {list(pair)} is in another pair too", key)
        order[first], order[second] = second, first
    return tuple(order)
