"""`packer clean`: frees what the current version does not need, and nothing that is not ours."""

from pathlib import Path

from packer.files.scratch import abandoned
from packer.output.folder import PRIVATE, Output, explained
from packer.output.shard_files import DRAFTS
from reader.errors import IN_USE, REPAIR, NewerFormat, PackError
from reader.format.manifest import MANIFEST, Manifest, version_name
from reader.store.folder import Folder


def clean(path: str, dry_run: bool = False) -> dict[str, object]:
    """A job that still reads an earlier version fails when it next maps a removed shard."""
    output = Output(path)
    _current(output)
    with explained(output.path), output.locked():
        left = [output.path / DRAFTS, *abandoned(output.path / PRIVATE)]
        drafts = sum(file.stat().st_size for folder in left for file in folder.glob("*"))
        names = output.unneeded(_current(output))
        size = drafts + output.freed_by(names)
        if not dry_run:
            output.drop_drafts()
            _remove([output.path / name for name in names])
    return {"dry_run": dry_run, "removed": names, "bytes_freed": size}


def _current(output: Output) -> Manifest | None:
    """None for a first build that has not finished. Raises unless it is sure what to keep."""
    published = (output.path / MANIFEST).exists() or output.versions() or output.maker()
    if not published and (output.path / PRIVATE).is_dir():
        return None
    try:
        manifest = Folder(output.path).manifest(verify=True)
    except NewerFormat:
        raise
    except PackError:
        if not (published and output.shard_files()):
            raise
        last = output.earlier()
        name = version_name(last.manifest.pack_id) if last else None
        back = f"copy {name} to {MANIFEST} in that folder, or " * (name in output.versions())
        raise PackError(
            f"{output.path / MANIFEST} is missing or damaged, so nothing was removed; to bring the "
            f"pack back, {back}run the command that made it again"
        ) from None
    for file in manifest.files if len(output.versions()) > 1 else ():
        path = output.path / file.name
        if not path.is_file() or path.stat().st_size != file.bytes:
            raise PackError(
                f"{path} is missing or cut short, so an earlier version may be the only whole one, "
                f"and nothing was removed; {REPAIR}"
            )
    return manifest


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
