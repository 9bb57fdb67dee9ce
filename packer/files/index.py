"""The names in an archive, as the tree that unpacking it would leave."""

import os
import posixpath
import re
import unicodedata

from packer.files.members import ArchiveEntry

_MOST_LINKS = 40  # in one path, as on Linux


def tidy(name: str) -> str:
    """A member's name as a relative path that stays inside the archive. The top is ""."""
    name = re.sub(r"^[A-Za-z]:/", "", unicodedata.normalize("NFC", name).replace("\\", "/"))
    if os.name == "nt":  # joined to a folder, a:b would be a path on drive A
        name = name.replace(":", "_")
    return posixpath.normpath(f"/{name}").lstrip("/")


def broken_link(name: str, target: str) -> ArchiveEntry:
    return ArchiveEntry(
        name, problem=f"is a link to {target}, which the archive lacks", broken_link=True
    )


class Index:
    """All names are tidy. Of two members with one name the last counts, as with `tar -x`."""

    def __init__(self) -> None:
        self.stored: list[ArchiveEntry] = []  # the regular files, in the archive's order
        self.files: dict[str, ArchiveEntry] = {}
        self.folders: dict[str, list[str]] = {"": []}  # the whole names of what each holds
        self.links: dict[str, str] = {}

    def add_file(self, entry: ArchiveEntry) -> None:
        if self._make_room(entry.name):
            self.files[entry.name] = entry
            self.stored.append(entry)

    def add_link(self, name: str, target: str) -> None:
        if self._make_room(name):
            self.links[name] = unicodedata.normalize("NFC", target)

    def add_folder(self, name: str) -> None:
        if self._make_room(name):
            self.folders[name] = []

    def _make_room(self, name: str) -> bool:
        """Lists the name in its folders. Nothing takes the place of a folder."""
        if name in self.folders:
            return False
        while self.files.pop(name, None) is None and self.links.pop(name, None) is None:
            parent = name.rpartition("/")[0]
            known = parent in self.folders
            self.folders.setdefault(parent, []).append(name)
            if known:
                break
            name = parent
        return True

    def real(self, name: str) -> str | None:
        """The name with its links followed. None if they leave the archive, or go round."""
        if not self.links:
            return name
        done, left, followed = "", name.split("/")[::-1], 0
        while left:
            step = posixpath.normpath(posixpath.join(done, left.pop()))
            target = self.links.get(step, "")
            if step == ".." or target.startswith("/") or followed > _MOST_LINKS:
                return None
            if target:
                left += target.split("/")[::-1]
                followed += 1
            else:
                done = "" if step == "." else step
        return done

    def file(self, name: str) -> ArchiveEntry | None:
        real = self.real(name)
        return None if real is None else self.files.get(real)

    def folder(self, name: str) -> list[str] | None:
        real = self.real(name)
        return None if real is None else self.folders.get(real)
