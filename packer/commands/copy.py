"""`packer copy`: moves a pack's current version between folders and URLs, the manifest last."""

import os
import tempfile
import uuid
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from packer.errors import Occupied
from packer.output.folder import Output, explained
from packer.output.maker import PackMaker, Places
from packer.output.shard_files import DRAFTS, draft, keep_draft
from packer.pipeline.provenance import added_columns
from packer.pipeline.replacing import check_derived, has_version, names_another
from packer.runners.progress import meter
from reader.errors import PackError
from reader.format.manifest import MANIFEST, File, version_name
from reader.store.folder import Folder
from reader.store.pack import folder_at
from reader.store.remote import Remote
from reader.store.store import Store
from reader.threads import ThreadPool

_AT_ONCE = 4


def copy(
    source: str, target: str, verify: bool = False, progress: bool = False, overwrite: bool = False
) -> dict[str, Any]:
    origin, destination = folder_at(source), folder_at(target)
    data = origin.read(MANIFEST) if origin.manifest() else b""
    manifest = origin.checked(data, MANIFEST, verify=True)

    def transfer(move: Callable[[File], bool]) -> list[File]:
        moved = []
        with (
            ThreadPool(_AT_ONCE, "packer-copy") as pool,
            meter("copying", len(manifest.files), progress) as show,
        ):
            calls = [(file, pool.submit(move, file)) for file in manifest.files]
            for done, (file, call) in enumerate(calls, 1):
                moved += [file] * call.result()
                show(done)
        return moved

    copied, replaced = Store(origin, manifest), None
    with suppress(PackError):
        replaced = destination.manifest().pack_id
    if isinstance(destination, Remote):
        sizes = _listed(destination)
        if MANIFEST in sizes and not overwrite:
            _check_target(Store(destination, destination.manifest()), copied, by_another=False)
        moved = transfer(lambda file: _upload(origin, destination, file, sizes, verify))
        for name in (version_name(manifest.pack_id), MANIFEST):
            destination.call(name, lambda filesystem, path: filesystem.pipe_file(path, data))
    else:
        output = Output(destination.location)
        with explained(output.path), output.claimed():
            maker = PackMaker("copy", source=Places.of([origin.location], output.path))
            recorded = output.maker()
            if earlier := None if overwrite else output.earlier():
                twins = recorded == Output(origin.location).maker()  # as cp leaves them
                _check_target(earlier, copied, names_another(recorded, maker) and not twins)
            present = set(output.shard_files())
            output.require(sum(file.bytes for file in manifest.files if file.name not in present))
            moved = transfer(lambda file: _download(origin, output, file))
            if not (earlier and recorded):  # a new version leaves the pack its maker's
                output.record(maker)
            output.publish_bytes(data, manifest.pack_id)
    return {
        "target": destination.location,
        "pack_id": manifest.pack_id,
        "replaced": None if replaced == manifest.pack_id else replaced,
        "files": len(manifest.files),
        "files_copied": len(moved),
        "bytes_copied": sum(file.bytes for file in moved),
    }


def _check_target(earlier: Store, copied: Store, by_another: bool) -> None:
    check_derived(earlier, copied, added_columns(copied.manifest), by_another)
    ours, theirs = copied.manifest.pack_id, earlier.manifest.pack_id
    if has_version(earlier, ours) and not has_version(copied, theirs):
        raise Occupied(earlier.path, f"holds a later version of {copied.path}")


def share(origin: Folder, output: Output, files: Sequence[File]) -> None:
    """Give a claimed pack these files: by hard link, which reads nothing, or else as copies."""
    left = [file for file in files if isinstance(origin, Remote) or not _link(origin, output, file)]
    output.require(sum(file.bytes for file in left if not (output.path / file.name).exists()))
    for file in left:
        _download(origin, output, file)


def _link(origin: Folder, output: Output, file: File) -> bool:
    source, target = os.path.realpath(origin.where(file.name)), output.path / file.name
    with suppress(OSError):
        if os.path.getsize(source) == file.bytes:
            if not (target.exists() and target.samefile(source)):
                os.link(source, between := output.path / DRAFTS / uuid.uuid4().hex)
                os.replace(between, target)
            return True
    return False


def _is_whole(folder: Folder, file: File) -> bool:
    with suppress(PackError):
        folder.copy(file, None)
        return True
    return False


def _download(origin: Folder, output: Output, file: File) -> bool:
    if _is_whole(Folder(output.path), file):
        return False
    with draft(output.path) as target:
        origin.copy(file, target)
        keep_draft(target, output.path / file.name)
    output.sync([file])
    return True


def _listed(remote: Remote) -> dict[str, int]:
    """The sizes of the files at a URL, which must hold a pack, part of one, or nothing."""

    def find(filesystem: Any, path: str) -> dict[str, int]:
        filesystem.invalidate_cache()
        found = filesystem.find(path, detail=True).items()
        return {
            name.removeprefix(path.rstrip("/")).lstrip("/"): info["size"] for name, info in found
        }

    try:
        sizes = remote.call("", find)
    except FileNotFoundError:
        sizes = {}
    if MANIFEST in sizes:
        remote.manifest()
    elif any(
        size and not name.startswith(("shards/", "versions/")) for name, size in sizes.items()
    ):
        raise PackError(f"{remote.location} holds files and is not a pack; choose another target")
    else:
        for folder in ("shards", "versions"):  # object stores have no folders, but others do
            remote.call(
                folder, lambda fs, path: "s3" in fs.protocol or fs.makedirs(path, exist_ok=True)
            )
    return sizes


def _upload(
    origin: Folder, remote: Remote, file: File, sizes: dict[str, int], verify: bool
) -> bool:
    if sizes.get(file.name) == file.bytes and (not verify or _is_whole(remote, file)):
        return False

    def put(local: str) -> None:
        try:
            remote.call(file.name, lambda filesystem, path: filesystem.put_file(local, path))
        except FileNotFoundError as error:
            raise PackError(f"cannot write to {remote.location}: {error}") from None

    if isinstance(origin, Remote):
        with tempfile.TemporaryDirectory() as scratch:
            with Path(scratch, "shard").open("wb") as between:
                origin.copy(file, between)
            put(between.name)
    else:
        origin.copy(file, None)
        put(origin.where(file.name))
    if verify:
        remote.copy(file, None)
    return True
