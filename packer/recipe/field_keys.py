"""Which value of a recipe key holds for one pixel field."""

from typing import Any

from msgspec import UNSET

from packer.errors import RecipeError
from packer.recipe.keys import ASSUMED, FieldSettings, Jpeg, Pixels
from reader.format.kinds import KINDS
from reader.format.manifest import Field


class FieldKeys:
    """One field's keys: those `specific` to it, else the recipe's `shared` ones."""

    def __init__(self, name: str, shared: Pixels, specific: FieldSettings) -> None:
        self.name, self.shared, self.specific = name, shared, specific
        self.traits = KINDS[specific.kind]

    @property
    def may_be_mistaken(self) -> bool:
        """Whether it is an image only because nothing says otherwise."""
        return self.specific.kind is ASSUMED and self.name != "image"

    def get(self, key: str, default: Any = None, shared: bool = True) -> Any:
        given = [getattr(self.specific, key), getattr(self.shared, key, UNSET) if shared else UNSET]
        return next((value for value in given if value is not UNSET), default)

    def error(self, key: str, message: str) -> RecipeError:
        in_field = getattr(self.specific, key) is not UNSET
        return RecipeError(message, ["fields", self.name, key] if in_field else [key])

    def storage(self) -> tuple[str, int | None]:
        """With its quality."""
        wanted = self.get("storage", "raw")
        return ("jpeg", wanted.jpeg) if isinstance(wanted, Jpeg) else (wanted, None)

    def channels(self, like: Field | None) -> Any:
        wanted = self.get("channels", "auto", shared=self.specific.kind == "image")
        return (like and like.channel_names) or wanted if wanted == "auto" else wanted

    def given(self, key: str) -> bool:
        """Whether the recipe chose. The shared `channels` and `dtype` are not for masks."""
        shared = self.specific.kind == "image" or key not in ("channels", "dtype")
        return self.get(key, "auto", shared) not in ("auto", {})
