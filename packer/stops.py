"""Ends a build that has findings of the level "stop", unless the recipe accepts them."""

from collections.abc import Mapping, Sequence

import msgspec

from packer import text
from packer.errors import RecipeError, Refused
from packer.finding_codes import CODES
from reader.format.manifest import Finding


class Stops:
    """`accept` holds the codes that the user has looked at. `in_python` words them for a call."""

    def __init__(self, accept: str | Sequence[str], in_python: bool = False) -> None:
        self._accept = text.as_list(accept)
        self._in_python = in_python
        for code in self._accept:
            if code not in CODES:
                advice = text.suggestion(code, CODES) or "; a build names the code when it stops"
                raise RecipeError(f"there is no finding {code!r}{advice}", ["accept"])

    def check(
        self, findings: Sequence[Finding], details: Mapping[str, object] | None = None
    ) -> list[Finding]:
        """The findings with the accepted ones as notes. Raises `Refused` if a stop is left."""
        settled = [
            msgspec.structs.replace(one, level="note", action=CODES[one.code].action)
            if one.code in self._accept
            else one
            for one in findings
        ]
        if stops := [one for one in settled if one.level == "stop"]:
            opening = "nothing was published, since the pack could hold wrong values."
            message = "\n\n".join([opening, *map(self._told, stops)])
            raise Refused(message, {**(details or {}), "findings": msgspec.to_builtins(settled)})
        return settled

    def _told(self, stop: Finding) -> str:
        line = f'accept=["{stop.code}"]' if self._in_python else f"accept: [{stop.code}]"
        examples = [f"such as {' '.join(one.split())}" for one in stop.examples[:2] if one]
        accepting = f"To go on regardless ({CODES[stop.code].action}), add `{line}`."
        lines = [*examples, *stop.action.splitlines(), accepting]
        return "\n  ".join([f"{stop.code}: {stop.message}: {stop.count:,}", *lines])
