"""Checkpoints, devices and hosts."""

import os
import signal
import socket
import subprocess
import sys

import jax
import numpy as np
import optax
import pytest

import jaxsparse as js
from jaxsparse.run.identity import fingerprint
from tests.run import child


def start(*arguments, devices=1):
    environment = {**os.environ, "JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": str(devices)}
    return subprocess.Popen([sys.executable, child.__file__, *map(str, arguments)], env=environment)


def finish(*processes):
    try:
        return [process.wait(timeout=90) for process in processes]
    finally:
        for process in processes:
            process.kill()


def test_a_killed_sweep_resumes_to_the_same_results(tmp_path):
    assert finish(start("--checkpoint", tmp_path, "--die-after", 20)) == [-signal.SIGKILL]
    written = {path: path.stat().st_mtime_ns for path in tmp_path.glob("runs-*")}
    assert 10 <= len(written) < 300
    resumed = child.run(checkpoint=tmp_path, seeds=200).stacked()
    assert written == {path: path.stat().st_mtime_ns for path in written}
    np.testing.assert_allclose(resumed.state.s, child.run(seeds=200).stacked().state.s, atol=1e-5)


def test_a_damaged_chunk_is_computed_again_and_chunk_sizes_are_kept(tmp_path):
    first = child.run(checkpoint=tmp_path).table()
    damaged = tmp_path / "runs-0-4-6.npz"
    damaged.write_bytes(damaged.read_bytes()[:300])
    assert child.run(checkpoint=tmp_path, chunk=5).table().equals(first)


@pytest.mark.parametrize(
    ("change", "name"),
    [
        ({"data": lambda key: child.plane(jax.random.fold_in(key, 1))}, "data"),
        ({"solver": js.DynamicDilution(3, epochs=10, gate_rate=0.2)}, "solver settings"),
        ({"over": {"budget": [1, 2, 4]}}, "solver settings"),
        ({"folds": 2}, "folds"),
        ({"key": jax.random.key(1)}, "data, key"),
    ],
)
def test_the_checkpoint_of_another_sweep_is_refused_by_name(tmp_path, change, name):
    child.run(checkpoint=tmp_path)
    with pytest.raises(ValueError, match=f"with other {name};"):
        child.run(checkpoint=tmp_path, **change)


def test_fingerprints_see_inside_an_optimiser():
    assert fingerprint(optax.adam(0.1)) == fingerprint(optax.adam(0.1)) != fingerprint(optax.adam(0.2))


def test_four_devices_give_the_results_of_one(tmp_path):
    assert finish(start("--out", tmp_path / "out.npz", "--subsets", devices=4)) == [0]
    with np.load(tmp_path / "out.npz") as saved:
        assert saved["devices"] == 4
        np.testing.assert_allclose(saved["found"], child.subsets().table().validation_loss, rtol=1e-3)


def test_two_hosts_give_the_results_of_one(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    expected = child.run(checkpoint=tmp_path / "0").stacked().state.s
    # Only the first host sees finished chunks, so the two must agree to compute them again.
    arguments = [
        ("--process", i, "--out", tmp_path / f"{i}.npz", "--checkpoint", tmp_path / str(i)) for i in (0, 1)
    ]
    assert finish(*(start("--port", port, *each, devices=2) for each in arguments)) == [0, 0]
    for index in range(2):
        with np.load(tmp_path / f"{index}.npz") as saved:
            assert saved["devices"] == 4
            np.testing.assert_allclose(saved["found"], expected, atol=1e-5)
