"""The cache of compiled kernels. Most tests add a tiny kernel to a copy of reader."""

import os
import shutil
import subprocess
import sys

import pytest
from support import ROOT, not_on_windows, python

PROBE = """
from reader.kernels.jit import kernel
from reader.kernels.probe_helper import step

@kernel()
def following(x):
    return step(x)
"""
HELPER = "from reader.kernels.jit import helper\n\n@helper\ndef step(x):\n    return x + {}\n"
RUN = "from reader.kernels.probe import following as f; print(f(1), f(0.5))"


class Copy:
    def __init__(self, root):
        self.root, self.env = root, os.environ | {"NUMBA_CACHE_DIR": str(root / "cache")}
        shutil.copytree(ROOT / "reader", root / "reader", ignore=shutil.ignore_patterns("__pyc*"))
        (root / "reader/kernels/probe.py").write_text(PROBE)
        self.set_step(1)

    def set_step(self, step):
        (self.root / "reader/kernels/probe_helper.py").write_text(HELPER.format(step))

    def start(self, code=RUN):
        pipes = dict.fromkeys(["stdout", "stderr"], subprocess.PIPE)
        command = [sys.executable, "-B", "-c", code]
        return subprocess.Popen(command, cwd=self.root, env=self.env, text=True, **pipes)

    def run(self, code=RUN):
        """What it printed, and whether it compiled."""
        out, errors = self.start(code).communicate(timeout=100)
        assert "Traceback" not in errors, errors
        return out.strip(), "is compiling" in errors

    def files(self):
        return sorted(path for path in self.root.glob("cache/**/*") if path.is_file())


@pytest.fixture
def copy(tmp_path):
    return Copy(tmp_path)


def test_a_changed_helper_is_compiled_again(copy):
    assert [copy.run(), copy.run()] == [("2 1.5", True), ("2 1.5", False)]
    assert len(copy.files()) == 2
    copy.set_step(2)
    assert copy.run() == ("3 2.5", True)


def test_a_failed_write_after_an_upgrade(copy):
    copy.run()
    before = copy.files()
    copy.set_step(2)
    full = "import os\ndef replace(*_): raise OSError(28, 'No space')\nos.replace = replace\n"
    assert copy.run(full + RUN) == ("3 2.5", True)
    assert copy.files() == before
    assert copy.run() == ("3 2.5", True)


def test_a_damaged_file_is_a_miss(copy):
    copy.run()
    first, second = copy.files()
    whole = first.read_bytes()
    flipped = whole[:-900] + bytes([whole[-900] ^ 1]) + whole[-899:]
    for damaged in (b"", whole[: len(whole) // 2], flipped, second.read_bytes()):
        first.write_bytes(damaged)
        assert copy.run() == ("2 1.5", True)
    assert copy.run() == ("2 1.5", False)
    first.unlink()
    first.mkdir()  # neither read nor replaced, even by root
    assert copy.run() == ("2 1.5", True)


def test_eight_ranks_on_a_cold_cache(copy):
    orders = [RUN, RUN.replace("print", "f(0.5); print")]
    ranks = [copy.start(orders[rank % 2]) for rank in range(8)]
    assert [rank.communicate()[0].strip() for rank in ranks] == ["2 1.5"] * 8
    assert (copy.run(), len(copy.files())) == (("2 1.5", False), 2)


@not_on_windows
def test_no_cache_can_be_written(copy):
    (copy.root / "reader/kernels/__pycache__").touch()  # a file in a folder's place stops even root
    copy.env |= dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], os.devnull)
    assert [copy.run(), copy.run()] == [("2 1.5", True)] * 2


@not_on_windows
def test_a_fork_during_a_compile(copy):
    code = """
import os, signal, threading, time
from numba.core.compiler_lock import global_compiler_lock
from reader.kernels.probe import following
begun = threading.Event()
def compile_slowly():
    with global_compiler_lock:
        begun.set()
        time.sleep(1)
        following(1)
threading.Thread(target=compile_slowly).start()
begun.wait()
if not os.fork():
    signal.alarm(60)
    os._exit(int(following(4.5)))
print(os.waitstatus_to_exitcode(os.wait()[1]))
"""
    assert copy.run(code)[0] == "5"


def test_half_precision_reads_never_take_each_others_code(shapes, tmp_path):
    code = """
import sys, torch, reader
from reader.kernels.cache import _folder
dataset = reader.Dataset(sys.argv[1], ["image"])
for dtype in torch.bfloat16, torch.float16:
    (batch,) = reader.Loader(dataset, 1, sampler=[0], dtype=dtype)
    assert torch.equal(batch["image"][0], dataset[0]["image"].to(dtype))
print(_folder())
"""
    usual = python(code, shapes.path).strip()
    env = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    own = python("from reader.kernels.cache import _folder; print(_folder())", env=env).strip()
    shutil.copytree(usual, own, dirs_exist_ok=True, ignore=shutil.ignore_patterns("*.draft"))
    stores = sorted(tmp_path.glob("*/store-*"))
    codes = [path.read_bytes() for path in stores]
    assert len(stores) >= 3
    for path, other in zip(stores, codes[1:] + codes[:1], strict=True):
        path.write_bytes(other)
    assert python(code, shapes.path, env=env).strip() == own
