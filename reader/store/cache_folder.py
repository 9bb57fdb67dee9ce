"""The user's cache, which holds the shards of packs at a URL and the packs of image folders."""

import os
from pathlib import Path


def cache_folder(given: str | os.PathLike[str] | None = None) -> Path:
    base = os.environ.get("XDG_CACHE_HOME", "")
    usual = Path(base if os.path.isabs(base) else "~/.cache", "dataset-packer")
    return Path(given or os.environ.get("PACKER_CACHE") or usual).expanduser().resolve()
