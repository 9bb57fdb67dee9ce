"""The cache of compiled kernels."""

import os
import shutil

from support import ROOT, python


def test_kernels_work_where_no_cache_can_be_written(shapes, tmp_path):
    shutil.copytree(
        ROOT / "reader", tmp_path / "reader", ignore=shutil.ignore_patterns("__pycache__")
    )
    (tmp_path / "reader/__pycache__").touch()  # a file in a folder's place stops even root
    nowhere = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], os.devnull)
    code = (
        "import sys, reader as r; print(r.__file__, int(r.Dataset(sys.argv[1])[3]['masks'].sum()))"
    )
    where, pixels = python(code, shapes.path, cwd=tmp_path, env=os.environ | nowhere).split()
    assert (where.startswith(str(tmp_path)), int(pixels)) == (True, shapes[3]["masks"].sum())
