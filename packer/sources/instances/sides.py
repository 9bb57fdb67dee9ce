"""Which keypoints change places in a mirror, as a recipe gives them."""

from collections.abc import Sequence

from packer import text
from packer.errors import RecipeError
from packer.recipe.yaml_parsing import KeyPath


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
