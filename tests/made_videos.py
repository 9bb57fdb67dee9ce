"""Videos made by the ffmpeg command, and what that command says they hold."""

import json
import shutil
import subprocess

import numpy as np
import pytest
from support import build

needs_ffmpeg = pytest.mark.skipif(not shutil.which("ffmpeg"), reason="needs the ffmpeg command")
H264 = "-c:v libx264 -pix_fmt yuv420p -g 12 -bf 2"


def ffmpeg(*arguments, data=None):
    words = [w for one in arguments for w in (one.split() if isinstance(one, str) else [one])]
    done = subprocess.run(["ffmpeg", "-v", "error", "-y", *words], input=data, capture_output=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def drawn(frames=30, size=(48, 64), seed=0):
    """Waves of colour that move, so that no two frames are alike."""
    t, y, x = np.ogrid[:frames, : size[0], : size[1]]
    waves = [np.sin(x / 9 + y / (7 + 4 * c) + t / (1.5 + c) + 2 * c + seed) for c in range(3)]
    return (128 + 100 * np.stack(waves, -1)).astype(np.uint8)


def video(path, options=H264, frames=30, rate=25, size=(48, 64), seed=0):
    pixels = drawn(frames, size, seed) if isinstance(frames, int) else frames
    path.parent.mkdir(parents=True, exist_ok=True)
    raw = f"-f rawvideo -pix_fmt rgb24 -s {pixels.shape[2]}x{pixels.shape[1]} -r {rate} -i -"
    ffmpeg(raw, options, path, data=pixels.tobytes())
    return path


def frames_of(path, size, options="", pixels="rgb24"):
    """Every frame once, upright, scaled to `size`."""
    output = f"{options} -an -fps_mode passthrough -s {size[1]}x{size[0]} -pix_fmt {pixels}"
    data = ffmpeg("-i", path, output, "-f rawvideo -")
    channels = 1 if "gray" in pixels else 4 if "a" in pixels else 3
    return np.frombuffer(data, "<u2" if "le" in pixels else "u1").reshape(-1, *size, channels)


def times_of(path):
    entries = "-v error -select_streams v:0 -show_entries frame=best_effort_timestamp_time -of json"
    frames = json.loads(subprocess.check_output(["ffprobe", *entries.split(), path]))["frames"]
    times = np.array([float(frame["best_effort_timestamp_time"]) for frame in frames])
    return times - times[0]


def recipe(root, source=None, **keys):
    return {"source": {"type": "videos", "root": root} | (source or {}), **keys}


def packed(root, folder, source=None, **keys):
    return build(recipe(root, source, **keys), folder / "out.pack")


def pixels_of(pack, series=None):
    rows = [n for n, name in enumerate(pack.column("series")) if series in (None, name)]
    return np.stack([pack[row]["image"] for row in rows])
