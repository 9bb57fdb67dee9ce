"""Measuring how fast a pack is read."""

from support import WINDOWS, cli_json


def test_bench(shapes):
    result = cli_json("bench", shapes.path, "--seconds", 0.1)
    if WINDOWS:  # it can neither drop a file's pages nor tell private memory from shared
        assert result["cold_samples_per_second"] is result["shared_bytes"] is None
        assert min(result["warm_samples_per_second"], result["rss_bytes"]) > 0
        return
    assert min(result["cold_samples_per_second"], result["warm_samples_per_second"]) > 0
    assert (
        20 * 48 * 64 * 3
        <= result["shared_bytes"]
        < 10**6
        < result["private_bytes"]
        < result["rss_bytes"]
    )
