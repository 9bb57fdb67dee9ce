"""Which value of a recipe key holds for one pixel field."""

from typing import Any

from msgspec import UNSET

from packer.errors import RecipeError
from packer.recipe.keys import ASSUMED, FieldSettings, Jpeg, Pixels
from reader.format.kinds import KINDS
from reader.format.manifest import Field


class FieldKeys:
    """One field's keys: its own, else the recipe's."""

    def __init__(self, name: str, shared: Pixels, own: FieldSettings) -> None:
        self.name, self.shared, self.own = name, shared, own
        self.traits = KINDS[own.kind]

    @property
    def may_be_mistaken(self) -> bool:
        """Whether it is an image only because nothing says otherwise."""
        return self.own.kind is ASSUMED and self.name != "image"

    def get(self, key: str, default: Any = None, shared: bool = True) -> Any:
        given = [getattr(self.own, key), getattr(self.shared, key, UNSET) if shared else UNSET]
        return next((value for value in given if value is not UNSET), default)

    def error(self, key: str, message: str) -> RecipeError:
        own = getattr(self.own, key) is not UNSET
        return RecipeError(message, ["fields", self.name, key] if own else [key])

    def storage(self) -> tuple[str, int | None]:
        """With its quality."""
        wanted = self.get("storage", "raw")
        return ("jpeg", wanted.jpeg) if isinstance(wanted, Jpeg) else (wanted, None)

    def channels(self, like: Field | None) -> Any:
        wanted = self.get("channels", "auto", shared=self.own.kind == "image")
        return (like and like.channel_names) or wanted if wanted == "auto" else wanted

    def given(self, key: str) -> bool:
        """Whether the recipe chose. The recipe's own `channels` and `dtype` are not for masks."""
        shared = self.own.kind == "image" or key not in ("channels", "dtype")
        return self.get(key, "auto", shared) not in ("auto", {})
