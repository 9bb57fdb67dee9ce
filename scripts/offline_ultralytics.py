"""Keeps Ultralytics off the network and out of the home folder, for tests and benchmarks."""

import os
import shutil
import sys
from pathlib import Path


def go_offline(folder: Path) -> None:
    """Call it before Ultralytics is imported. All its settings then lie in `folder`."""
    assert "ultralytics" not in sys.modules
    settings = folder.resolve() / "Ultralytics"
    settings.mkdir(parents=True, exist_ok=True)
    os.environ |= {
        "YOLO_OFFLINE": "1",  # no version check, and no events
        "YOLO_AUTOINSTALL": "0",
        "YOLO_CONFIG_DIR": str(settings.parent),
        "MPLCONFIGDIR": str(settings.parent / "matplotlib"),
        "NO_ALBUMENTATIONS_UPDATE": "1",
    }
    import matplotlib

    for name in ("Arial.ttf", "Arial.Unicode.ttf"):  # it downloads those that are not there
        shutil.copy(Path(matplotlib.get_data_path(), "fonts/ttf/DejaVuSans.ttf"), settings / name)
    from ultralytics import settings as own

    folders = {f"{kind}_dir": str(settings / kind) for kind in ("datasets", "weights", "runs")}
    own.update(sync=False, **folders)
