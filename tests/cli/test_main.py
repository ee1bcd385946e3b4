import os
import subprocess
import sys

from jaxsparse.cli.main import app


def run(*arguments, **environment):
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("JAX_", "TF_"))}
    return subprocess.run(
        [sys.executable, *map(str, arguments)], capture_output=True, text=True, env=inherited | environment
    )


def test_help_loads_no_heavy_library():
    result = run("-X", "importtime", "-m", "jaxsparse", "fit", "--help")
    assert "--budget" in result.stdout
    loaded = {line.split("|")[-1].strip() for line in result.stderr.splitlines()}
    assert "typer" in loaded
    assert not loaded & {"jax", "numpy", "pandas", "pyarrow", "sklearn", "matplotlib"}


def test_every_command_of_the_interface_is_there():
    names = {command.callback.__name__ for command in app.registered_commands}
    assert names == {"fit", "predict", "sweep", "identify", "simulate", "show", "export"}


def test_a_second_process_loads_the_compiled_code_quietly(plane, tmp_path):
    command = ("-m", "jaxsparse", "fit", plane, "--target", "y", "--budget", 2, "--hidden", 2)
    homes = {"XDG_CACHE_HOME": str(tmp_path), "HOME": str(tmp_path)}
    first = run(*command, **homes)
    written = {path: path.stat().st_ino for path in tmp_path.rglob("*.program")}
    second = run(*command, **homes)
    assert (second.returncode, second.stdout, len(second.stderr.splitlines())) == (0, first.stdout, 1)
    assert written
    assert {path: path.stat().st_ino for path in tmp_path.rglob("*.program")} == written
