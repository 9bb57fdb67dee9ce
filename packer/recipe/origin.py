"""Where a recipe came from, which gives its paths their folder and its errors their line."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from packer import text
from packer.errors import RecipeError
from packer.files.tree import is_file, is_folder, names_in
from packer.recipe.yaml_parsing import KeyPath


@dataclass
class RecipeOrigin:
    name: str = "recipe"
    folder: Path = field(default_factory=Path.cwd)
    lines: dict[KeyPath, int] = field(default_factory=dict)
    default_output: Path | None = None

    @property
    def file(self) -> Path | None:
        """None for a recipe that is a dict."""
        return self.folder / Path(self.name).name if self.default_output else None

    def path(self, written: str) -> Path:
        """A path as a recipe writes it: relative to the recipe, with either kind of slash."""
        return Path(os.path.abspath(self.folder / os.path.expanduser(written.replace("\\", "/"))))

    def existing(self, written: str, key: KeyPath, folder: bool) -> Path:
        path = self.path(written)
        if not (is_folder if folder else is_file)(path):
            beside = names_in(path.parent) if is_folder(path.parent) else []
            advice = text.suggestion(path.name, set(beside) - {path.name})
            kind = "folder" if folder else "file"
            if os.path.exists(path) or is_file(path) or is_folder(path):
                raise RecipeError(f"{path} is not a {kind}", key)
            raise RecipeError(
                f"there is no {kind} {path}{advice or '; paths are relative to the recipe'}", key
            )
        return path

    @contextmanager
    def errors_located(self) -> Iterator[None]:
        """Put the file, line and key in front of a `RecipeError` that names a key."""
        try:
            yield
        except RecipeError as error:
            if not error.key:
                raise
            known = [
                error.key[:n] for n in range(len(error.key) + 1) if error.key[:n] in self.lines
            ]
            line = f":{self.lines[known[-1]]}" if known else ""
            key = ".".join(map(str, error.key))
            raise RecipeError(f"{self.name}{line}: {key}: {error}") from None
