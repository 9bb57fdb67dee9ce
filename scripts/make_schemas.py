"""Write the JSON Schemas in schemas/ from the models, and the docs' table of findings."""

import json
import re
from pathlib import Path

import msgspec

from packer.finding_codes import CODES
from packer.findings import remedies
from packer.recipe.keys import Recipe
from reader.format.manifest import Manifest

FOLDER = Path(__file__).parent.parent / "schemas"


def rendered() -> dict[str, str]:
    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    return {
        f"{name}.schema.json": json.dumps(dialect | msgspec.json.schema(model), indent=2) + "\n"
        for name, model in [("recipe", Recipe), ("manifest", Manifest)]
    }


def findings_table() -> str:
    rows = ["| Code | Level | Found | Done |", "|---|---|---|---|"]
    for code, (level, found, action, _) in CODES.items():
        done = " ".join(["The build stops.", *remedies(code, {})]) if level == "stop" else action
        rows.append(f"| `{code}` | {level} | {found} | {done} |")
    return "\n".join(rows) + "\n"


if __name__ == "__main__":
    page = FOLDER.parent / "docs/guarantees.md"
    table = r"(?m)^\| Code \| Level .*\n(\|.*\n)+"
    page.write_text(re.sub(table, lambda _: findings_table(), page.read_text("utf-8")), "utf-8")
    for name, text in rendered().items():
        (FOLDER / name).write_text(text)
