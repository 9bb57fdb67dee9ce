"""`packer cache`: lists and empties the user's cache, and touches nothing that is not ours."""

import os
import time
from contextlib import suppress

from packer.output.folder_cache import FolderCache
from reader.store.cache_folder import cache_folder
from reader.store.remote import cached_files, evicted


def cache(root: str | None, folder: str | None, clean: bool) -> dict[str, object]:
    """With `root`, it concerns only the packs of that image folder."""
    path = cache_folder(folder)
    entries = FolderCache.all_in(path)
    if root:
        chosen = FolderCache.of(path, os.path.realpath(os.path.expanduser(root))).path
        entries = [entry for entry in entries if entry.path == chosen]
    shards = [] if root else list(cached_files(path))
    freed = 0
    if clean:
        sizes = [entry.size() for entry in entries]
        freed = sum(size for entry, size in zip(entries, sizes, strict=True) if entry.remove())
        freed += sum(size for _, size, shard in shards if evicted(path, shard))
        shards = shards and list(cached_files(path))
    folders = []
    for entry in entries:
        with suppress(FileNotFoundError):  # it was removed
            folders.append(_described(entry))
    return {
        "cache": str(path),
        "folders": folders,
        "url_files": len(shards),
        "url_bytes": sum(size for _, size, _ in shards),
        "bytes_freed": freed if clean else None,
    }


def _described(entry: FolderCache) -> dict[str, object]:
    record = entry.record()
    return {
        "root": os.fsdecode(record.root) if record else None,
        "path": str(entry.path),
        "samples": int((record.places[:, 0] >= 0).sum()) if record else 0,
        "storages": list(record.packs) if record else [],
        "bytes": entry.size(),
        "last_used": time.strftime("%Y-%m-%d", time.localtime(entry.last_used())),
        "in_use": bool(entry.versions_in_use()),
    }
