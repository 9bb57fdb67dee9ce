"""Write the JSON Schemas in schemas/ from the models."""

import json
from pathlib import Path

import msgspec

from packer.recipe.keys import Recipe
from reader.format.manifest import Manifest

FOLDER = Path(__file__).parent.parent / "schemas"


def rendered() -> dict[str, str]:
    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    return {
        f"{name}.schema.json": json.dumps(dialect | msgspec.json.schema(model), indent=2) + "\n"
        for name, model in [("recipe", Recipe), ("manifest", Manifest)]
    }


if __name__ == "__main__":
    for name, text in rendered().items():
        (FOLDER / name).write_text(text)
