"""A new storage or pixel kind is one class and one line."""

import subprocess
import sys
from pathlib import Path


def test_packs_are_built_and_read_with_a_toy_storage_and_kind(tmp_path):
    """In a fresh process, where the tables can grow before anything has read them."""
    command = [sys.executable, Path(__file__).with_name("toys.py"), tmp_path]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
