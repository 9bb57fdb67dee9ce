"""`packer clean`: frees what the current version does not need, and nothing that is not ours."""

from pathlib import Path
from typing import Any

from packer.output.folder import Output, explained
from packer.output.shard_files import DRAFTS
from reader.errors import IN_USE, PackError
from reader.format.manifest import MANIFEST
from reader.store.folder import Folder


def clean(path: str, dry_run: bool = False) -> dict[str, Any]:
    """A job that still reads an earlier version fails when it next maps a removed shard."""
    output = Output(path)
    if (output.path / MANIFEST).exists() or not (output.path / DRAFTS).parent.is_dir():
        Folder(path).manifest(verify=True)  # a damaged manifest cannot say what to keep
    with explained(output.path):
        drafts = sum(file.stat().st_size for file in output.path.glob(f"{DRAFTS}/*"))
        with output.locked():
            names = output.unneeded(output.previous())
            size = drafts + output.freed_by(names)
            if not dry_run:
                output.drop_drafts()
                _remove([output.path / name for name in names])
    return {"dry_run": dry_run, "removed": names, "bytes_freed": size}


def _remove(paths: list[Path]) -> None:
    refused = []
    for path in paths:
        try:
            path.unlink()
        except PermissionError:
            refused.append(path)
    if refused:
        raise PackError(
            f"cannot remove {len(refused):,} of {len(paths):,} old files, such as {refused[0]}; "
            f"{IN_USE}, and run packer clean again. The current version is whole"
        )
