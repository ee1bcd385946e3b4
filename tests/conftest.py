from pathlib import Path

import jax
import pytest
from hypothesis import settings

from jaxsparse.core import programs

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("quick")


@pytest.fixture(autouse=True, scope="session")
def own_cache(tmp_path_factory):
    """Tests neither read the user's compiled code nor add to it."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(autouse=True)
def any_speed(monkeypatch):
    """Whether a program is compiled then follows from its calls alone, and not from the machine's speed."""
    monkeypatch.setattr(programs, "_BUILD_SECONDS", float("inf"))


@pytest.fixture
def x64():
    with jax.enable_x64(True):
        yield


@pytest.fixture
def compilations():
    """A list that grows by one with each computation that JAX lowers."""
    # Calls in earlier tests would count towards an optimised build.
    programs.forget()
    seen = []

    def listen(event, duration, **details):
        if event == "/jax/core/compile/jaxpr_to_mlir_module_duration":
            seen.append(details.get("fun_name"))

    jax.monitoring.register_event_duration_secs_listener(listen)
    yield seen
    jax.monitoring.unregister_event_duration_listener(listen)


@pytest.fixture(autouse=True, scope="module")
def compile_quickly(request):
    """Most of a test's time is compilation, and LLVM's optimiser is two thirds of that.

    Modules marked `optimised` keep it on: they check the numbers of the code that users really run.
    """
    optimised = request.node.get_closest_marker("optimised")
    # Compiled code holds memory maps, and LLVM crashes the process when Linux's 65,530 are used up.
    maps = Path("/proc/self/maps")
    if optimised or (maps.exists() and maps.read_bytes().count(b"\n") > 30_000):
        jax.clear_caches()
    jax.config.update("jax_disable_most_optimizations", not optimised)
