"""examples/imagenet.py trains a real model."""

import runpy
import sys

from support import ROOT, noise, save


def test_the_loss_falls(tmp_path, monkeypatch, capsys):
    for split, count in {"train": 48, "val": 8}.items():
        for n in range(count):
            pixels = noise(50, 60, 3, seed=n) // 4 + n % 2 * 190
            save(tmp_path / f"data/{split}/{n % 2}/{n}.png", pixels)
    options = ["--epochs=3", "--size=40", "--batch-size=16", "--workers=0", "--lr=0.002"]
    monkeypatch.setenv("PACKER_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(sys, "argv", ["imagenet.py", str(tmp_path / "data"), *options])
    runpy.run_path(str(ROOT / "examples/imagenet.py"), run_name="__main__")
    first, _, last = (float(line.split()[3][:-1]) for line in capsys.readouterr().out.splitlines())
    assert last < first / 2
