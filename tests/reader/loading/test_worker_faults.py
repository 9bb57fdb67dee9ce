"""Workers that fail, die or lose their parent. Each is a clear error, and nothing is left."""

import os
import signal
import subprocess
import sys
import traceback
from pathlib import Path

import pytest
from support import ROOT, labelled
from working import Foreign, exiting, fussy, has_ended, killed, started_by, stuck, until

import reader

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="looks into /proc")


def refusing_seven(sample):
    return sample | {"n": {7: None}.get(sample["image"].item(), 1) + 1}


def test_an_error_tells_the_sample_and_the_workers_traceback(tmp_path):
    loader = reader.Loader(labelled(tmp_path, range(12), transform=refusing_seven), 4, workers=2)
    for _ in range(2):
        with pytest.raises(TypeError, match=r"^sample 7: unsupported") as caught:
            list(loader)
        assert "in refusing_seven" in "".join(traceback.format_exception(caught.value))


def test_an_error_that_cannot_be_pickled():
    with pytest.raises(reader.PackError, match=r"sample 5: .*odd.*Fussy"):
        list(reader.Loader(Foreign(at=5, trouble=fussy), 4, workers=1))


@pytest.mark.parametrize(("trouble", "words"), [(killed, "signal 9"), (exiting, "exit status 3")])
def test_a_dead_worker_is_an_error_and_the_next_pass_has_new_ones(trouble, words):
    loader = reader.Loader(Foreign(at=13, trouble=trouble), 4, workers=2)
    with pytest.raises(reader.PackError, match=rf"worker process \d+ .*{words}"):
        list(loader)
    loader.dataset.at = None
    assert len(list(loader)) == 6


def test_workers_end_with_their_loader_even_if_stuck():
    loader = reader.Loader(Foreign(at=4, trouble=stuck), 4, workers=2, prefetch=1)
    pid = next(iter(loader))[3][0].item()
    assert not has_ended(pid)
    del loader
    assert has_ended(pid)


def test_no_memory_to_share_is_an_error():
    def limited():
        import resource

        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))

    with started_by("fork"), pytest.raises(reader.PackError, match=r"0\.1 MB of shared memory"):
        list(reader.Loader(Foreign(at=0, trouble=limited), 4, workers=1))


def test_a_lambda_under_spawn_is_explained():
    with started_by("spawn"), pytest.raises(reader.PackError, match="top level of a module"):
        list(reader.Loader(Foreign(trouble=lambda: 0), workers=1))


def started(tmp_path, code):
    (tmp_path / "main.py").write_text(code)
    env = os.environ | {"PYTHONPATH": f"{ROOT}:{ROOT / 'tests'}", "TMPDIR": str(tmp_path.parent)}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen([sys.executable, tmp_path / "main.py"], env=env, text=True, **pipes)


def test_a_script_without_a_main_guard_does_not_hang(tmp_path):
    code = """
import multiprocessing
multiprocessing.set_start_method("spawn")
import reader
list(reader.Loader([bytes(10**7)], workers=1))
"""
    assert 'under if __name__ == "__main__"' in started(tmp_path, code).communicate()[1]


@pytest.mark.parametrize("method", ["fork", "forkserver"])
def test_workers_end_when_their_parent_is_killed(tmp_path, method):
    code = f"""
import multiprocessing, os, time
import reader, working
if __name__ == "__main__":
    multiprocessing.set_start_method("{method}")
    loader = reader.Loader(working.Foreign(at=8, trouble=working.stuck), 4, workers=1, prefetch=1)
    batches = iter(loader)
    pid = next(batches)[3][0].item()
    if not (bystander := os.fork()):
        time.sleep(200)
    print(pid, bystander, flush=True)
    list(batches)
"""
    with started(tmp_path, code) as parent:
        worker, bystander = map(int, parent.stdout.readline().split())
        try:
            assert parent.stdout.readline() == "stuck\n"
            assert "/dev/shm" not in Path(f"/proc/{worker}/maps").read_text()
            parent.kill()
            until(lambda: has_ended(worker))
            assert not has_ended(bystander)
        finally:
            parent.kill()
            os.kill(bystander, signal.SIGKILL)
