"""Packs in a real S3 server."""

import json
import os
import subprocess
import sys
import uuid
from contextlib import closing

import pytest
import s3fs
from servers import Proxy, free_ports, listens, running, seaweed, wait_for
from support import cli, cli_json, noise, not_on_windows, same_samples
from torch.utils.data import DataLoader

import packer
import reader
from packer.commands.copy import copy
from reader.store.pack import store_of

pytestmark = not_on_windows


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("s3")
    keys = [{"accessKey": "dummy", "secretKey": "dummy"}]
    (folder / "s3.json").write_text(
        json.dumps({"identities": [{"name": "test", "credentials": keys, "actions": ["Admin"]}]})
    )
    names = [
        f"{part}.port{grpc}"
        for part in ("s3", "master", "volume", "filer")
        for grpc in ("", ".grpc")
    ]
    ports = free_ports(len(names))
    command = [
        seaweed(),
        "server",
        "-s3",
        f"-dir={folder}",
        f"-s3.config={folder}/s3.json",
        "-ip=127.0.0.1",
        "-ip.bind=127.0.0.1",
        "-master.telemetry=false",
        "-master.volumeSizeLimitMB=64",
        "-s3.port.iceberg=0",
    ]
    with (
        running(*command, *(f"-{n}={p}" for n, p in zip(names, ports, strict=True)), cwd=folder),
        pytest.MonkeyPatch.context() as patch,
    ):
        wait_for(lambda: listens(ports[0]))
        with closing(Proxy(ports[0])) as proxy:
            for name in ("AWS_PROFILE", "AWS_SESSION_TOKEN"):
                patch.delenv(name, raising=False)
            for name, value in {
                "AWS_ENDPOINT_URL": proxy.url,
                "AWS_ACCESS_KEY_ID": "dummy",
                "AWS_SECRET_ACCESS_KEY": "dummy",
                "AWS_DEFAULT_REGION": "us-east-1",
                "AWS_EC2_METADATA_DISABLED": "true",
                "NO_PROXY": "127.0.0.1",
            }.items():
                patch.setenv(name, value)
            s3fs.S3FileSystem().mkdir("bucket")
            yield proxy


@pytest.fixture(scope="module")
def local(tmp_path_factory):
    """240 samples in 24 shards of 100 kB."""
    path = tmp_path_factory.mktemp("local")
    samples = [{"image": noise(100, 100, seed=i), "n": i} for i in range(240)]
    packer.write(samples, path, fields={"image": {"kind": "image"}}, shard_size=100_000)
    return reader.Pack(path)


@pytest.fixture
def url(server, local):
    url = f"s3://bucket/{uuid.uuid4().hex}.pack"
    copy(local.path, url)
    server.gets.clear()
    return url


def cached_bytes(cache):
    return sum(entry.stat().st_size for entry in os.scandir(cache / "shards"))


def test_copy_there_and_back(local, url, tmp_path):
    assert cli_json("inspect", url)["pack_id"] == local.pack_id
    assert cli_json("copy", local.path, url)["files_copied"] == 0
    assert copy(url, f"{url}2")["files_copied"] == 72
    assert copy(f"{url}2", tmp_path / "back")["files_copied"] == 72
    next(tmp_path.glob("back/shards/*.npy")).write_bytes(b"cut")
    assert copy(url, tmp_path / "back")["files_copied"] == 1
    assert cli_json("verify", tmp_path / "back")["pack_id"] == local.pack_id


def test_damage_is_found_and_never_passed_on(local, url, tmp_path):
    file, s3 = store_of(local).manifest.shards[20].pixels["image"], s3fs.S3FileSystem()
    s3.pipe_file(f"{url}/{file.name}", bytes(file.bytes))
    assert [p["file"] for p in cli_json("verify", url, status=1)["problems"]] == [file.name]
    with pytest.raises(reader.PackError, match="checksum"):
        reader.Dataset(url, cache=tmp_path / "cache")[205]
    assert not list(tmp_path.glob(f"cache/{file.name}*"))
    with pytest.raises(reader.PackError, match="checksum"):
        copy(url, f"{url}2")
    assert "is not a pack" in cli("inspect", f"{url}2", status=1).stderr  # the manifest comes last
    assert copy(local.path, url, verify=True)["files_copied"] == 1
    assert 0 < copy(url, f"{url}2")["files_copied"] < 20
    s3.pipe_file(f"{url}3/mine.txt", b"mine")
    with pytest.raises(reader.PackError, match="is not a pack"):
        copy(local.path, f"{url}3")


def test_dropped_connections_and_leftover_parts(server, local, url, tmp_path):
    dataset = reader.Dataset(url, cache=tmp_path)
    (tmp_path / "shards").mkdir()
    (tmp_path / f"{store_of(local).manifest.shards[0].pixels['image'].name}.part").write_bytes(
        bytes(500)
    )
    server.cuts = 8  # more than s3fs itself forgives
    same_samples(dataset[3], reader.Dataset(local)[3])
    assert server.cuts == 0


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_workers_share_the_cache(server, local, url, tmp_path, method):
    loader = DataLoader(
        reader.Dataset(url, cache=tmp_path),
        20,
        True,
        num_workers=2,
        collate_fn=reader.collate,
        multiprocessing_context=method,
    )
    for sample in (s for batch in loader for s in reader.unbatch(batch)):
        assert (sample["image"][0].numpy() == local[sample["n"]]["image"][..., 0]).all()
    assert (len(server.gets), set(server.gets.values())) == (72, {1})


def test_shards_come_ahead_of_need(local, url, tmp_path):
    batches = iter(reader.Loader(reader.Dataset(url, cache=tmp_path), 5, threads=0))
    next(batches)
    wait_for(lambda: (tmp_path / store_of(local).manifest.shards[12].pixels["image"].name).exists())
    batches.close()


RANK = """
import sys, torch.distributed as dist, reader
url, cache, rank = sys.argv[1], sys.argv[2], int(sys.argv[3])
dist.init_process_group("gloo", f"file://{cache}.meeting", rank=rank, world_size=2)
dataset = reader.Dataset(url, cache=cache, cache_size="1MB")
for batch in reader.Loader(dataset, 4, "block", threads=1):
    print(*batch["n"].tolist())
    dist.barrier()
"""


def test_two_ranks_fetch_each_shard_once_under_a_cap(server, url, tmp_path):
    cache, env = tmp_path / "cache", os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
    ranks = [
        subprocess.Popen(
            [sys.executable, "-c", RANK, url, cache, rank],
            stdout=subprocess.PIPE,
            text=True,
            env=env,
        )
        for rank in "01"
    ]
    lines = [
        line for rank in ranks for line in rank.communicate()[0].splitlines() if "Gloo" not in line
    ]
    assert sorted(int(n) for line in lines for n in line.split()) == list(range(240))
    assert (len(server.gets), set(server.gets.values())) == (72, {1})
    assert cached_bytes(cache) <= 10**6


def test_a_split_and_a_thrashing_order(server, url, tmp_path):
    dataset = reader.Dataset(url, cache=tmp_path, cache_size="1MB")
    with pytest.warns(UserWarning, match="larger than its cache"):
        reader.Loader(dataset, 8, shuffle=True)
    train, _ = reader.split(dataset, [0.7, 0.3])
    assert (
        sorted(n for b in reader.Loader(train, 8, "block") for n in b["n"].tolist())
        == train.indices.tolist()
    )
    assert cached_bytes(tmp_path) <= 10**6


def test_wrong_credentials(url):
    with pytest.raises(reader.PackError, match="check the credentials"):
        reader.Pack(url, storage_options={"key": "wrong", "secret": "wrong"})
