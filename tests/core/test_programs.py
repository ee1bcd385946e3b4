import multiprocessing
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import jax
import numpy as np
import pytest

from jaxsparse.core import program_store, programs
from jaxsparse.core.arrays import is_numpy, xp
from jaxsparse.core.losses import Loss, Squared
from jaxsparse.core.programs import Program, Tier

X = np.arange(4, dtype=np.float32)


@Program
def scaled(x, *, factor=2, loss=None):
    return {"sorted": xp.sort(x * factor), "on numpy": is_numpy()}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(program_store, "user_cache_path", lambda name: tmp_path / name)
    programs.forget()
    return tmp_path / "jaxsparse"


@pytest.fixture
def configure():
    before = {}

    def update(name, value):
        before.setdefault(name, getattr(jax.config, name))
        jax.config.update(name, value)

    yield update
    for name, value in before.items():
        jax.config.update(name, value)


def in_a_new_process(**constants):
    programs.forget()
    return scaled(X, **constants)["sorted"].tolist()


def test_code_outlives_the_process_in_a_folder_of_the_users_own(folder, compilations):
    assert in_a_new_process() == in_a_new_process() == [0, 2, 4, 6]
    assert compilations == ["jit(scaled)"]
    assert folder.stat().st_mode & 0o777 == 0o700
    assert in_a_new_process(factor=3) == [0, 3, 6, 9]


@pytest.mark.parametrize("tier", [Tier.NUMPY, Tier.QUICK])
def test_repeated_calls_move_to_optimised_code_and_a_later_process_follows(tier, compilations):
    def uncompiled(count):
        return [bool(scaled.starting_at(tier, X)["on numpy"]) for _ in range(count)]

    assert uncompiled(12) == [tier is Tier.NUMPY] * 12
    assert len(compilations) == (tier is Tier.QUICK)
    assert uncompiled(2) == [False, False]
    programs.forget()
    assert uncompiled(2) == [tier is Tier.NUMPY, False]
    assert len(compilations) == 1 + (tier is Tier.QUICK)


def test_threads_share_one_compilation(compilations):
    with ThreadPoolExecutor(4) as pool:
        assert len(list(pool.map(scaled, [X] * 8))) == 8
    assert len(compilations) == 1


@pytest.mark.parametrize(
    "damage", [lambda b: b[: len(b) // 2], lambda b: b"", lambda b: b[:-9] + b"x" + b[-8:]]
)
def test_a_damaged_entry_is_replaced_silently(damage, folder, compilations, capfd, recwarn):
    in_a_new_process()
    (entry,) = folder.iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert in_a_new_process() == in_a_new_process() == [0, 2, 4, 6]
    assert len(compilations) == 2
    assert (capfd.readouterr().err, list(recwarn)) == ("", [])


def test_an_entry_under_another_name_is_not_used(folder):
    in_a_new_process()
    (first,) = folder.iterdir()
    in_a_new_process(factor=3)
    (second,) = set(folder.iterdir()) - {first}
    first.replace(second)
    assert in_a_new_process(factor=3) == [0, 3, 6, 9]


@pytest.mark.parametrize(("name", "value"), [("_SOURCE", "edited"), ("_environment", lambda: "another")])
def test_an_entry_from_other_code_or_another_machine_is_not_used(name, value, monkeypatch, compilations):
    in_a_new_process()
    monkeypatch.setattr(program_store, name, value)
    in_a_new_process()
    assert len(compilations) == 2


def test_code_that_was_edited_since_its_import_is_not_stored(folder, monkeypatch):
    monkeypatch.setattr(program_store, "_source_digest", lambda: "edited")
    in_a_new_process()
    assert not list(folder.iterdir())


def test_a_users_class_is_never_stored(folder):
    class Mine(Loss):
        value = Squared.value

    in_a_new_process(loss=Mine())
    assert not folder.exists()
    in_a_new_process(loss=Squared())
    assert len(list(folder.iterdir())) == 1


def test_a_folder_that_others_can_write_is_not_used(folder, compilations):
    in_a_new_process()
    folder.chmod(0o777)
    in_a_new_process()
    assert len(compilations) == 2


def test_a_home_that_cannot_be_written_works(folder):
    folder.write_text("a file where the folder should be")
    assert in_a_new_process() == [0, 2, 4, 6]


def test_jaxs_settings_move_bound_and_turn_off_the_folder(folder, tmp_path, configure):
    configure("jax_enable_compilation_cache", False)
    in_a_new_process()
    configure("jax_enable_compilation_cache", True)
    configure("jax_compilation_cache_dir", str(tmp_path / "moved"))
    in_a_new_process()
    assert not folder.exists()
    (first,) = (tmp_path / "moved" / "jaxsparse").iterdir()
    os.utime(first, (0, 0))
    configure("jax_compilation_cache_max_size", int(2.5 * first.stat().st_size))
    for factor in (3, 4):
        in_a_new_process(factor=factor)
    assert len(list(first.parent.iterdir())) == 2
    assert not first.exists()


@pytest.mark.skipif(not Path("/proc/self/maps").exists(), reason="it counts Linux's memory maps")
def test_memory_is_bounded_whatever_is_compiled():
    def maps_after(lengths):
        for length in lengths:
            scaled(np.ones(length, np.float32))
        return Path("/proc/self/maps").read_bytes().count(b"\n")

    start, full, later = maps_after([1]), maps_after(range(2, 36)), maps_after(range(36, 70))
    assert later - full < (full - start) / 4


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="there is no fork")
def test_a_forked_worker_is_refused():
    script = """
import multiprocessing, numpy as np, jaxsparse as js
def fit(seed):
    js.SparseLinearRegressor(1, random_state=seed).fit(np.eye(9), np.arange(9))
fit(0)
with multiprocessing.get_context("fork").Pool(1) as pool:
    pool.map(fit, [1])
"""
    ended = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=120)
    assert "get_context('spawn'), or use joblib" in ended.stderr.splitlines()[-1]
