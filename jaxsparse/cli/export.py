"""`jaxsparse export`."""

import enum
from pathlib import Path
from typing import Annotated, Any

from typer import Option

import jaxsparse
from jaxsparse.cli.files import check_outputs, load_model
from jaxsparse.cli.options import ModelFile, Reader, reads_tables
from jaxsparse.cli.terminal import note


class Precision(enum.StrEnum):
    FLOAT = "float"
    INT16 = "int16"


@reads_tables
def export(
    read: Reader,
    model: ModelFile,
    to: Annotated[Path, Option("--to", metavar="FILE", help="FILE.h for C, or FILE.onnx.")],
    name: Annotated[
        str | None,
        Option("--name", metavar="NAME", help="What the C functions start with; by default the file's stem."),
    ] = None,
    precision: Annotated[
        Precision, Option(help="int16 gives C that needs no floating point.")
    ] = Precision.FLOAT,
    calibration: Annotated[
        str | None,
        Option(
            metavar="DATA", help="For int16: rows that set the scales, in the place of training's ranges."
        ),
    ] = None,
    double: Annotated[bool, Option("--double", help="Use double in the place of float.")] = False,
    tolerance: Annotated[
        float | None,
        Option(
            metavar="SHARE",
            help="The rounding error allowed, in standard deviations of the output; by default 1e-5, past "
            "which float gives way to double, and for int16 0.01, past which a model is refused.",
        ),
    ] = None,
) -> None:
    """Write a saved model as a C header or as ONNX."""
    check_outputs([to], [model, calibration])
    suffix = to.suffix.lower()
    if precision == Precision.FLOAT and calibration is not None:
        raise ValueError("--calibration is for --precision int16; float needs none")
    settings: dict[str, Any] = {"double": double} | ({} if tolerance is None else {"tolerance": tolerance})
    if suffix in (".h", ".hpp"):
        fitted = load_model(model)
        rows = None if calibration is None else _calibration(read, calibration, fitted)
        jaxsparse.export_c(fitted, to, name, precision=precision.value, calibration=rows, **settings)
        note(f"Wrote {to}. Its top comment says what goes in and what comes out.")
    elif suffix != ".onnx":
        raise ValueError(f"--to must name a file that ends in .h or .onnx, not {to}")
    elif name is not None or precision == Precision.INT16:
        raise ValueError(
            f"{'--precision int16' if name is None else '--name'} is for a C header; ONNX has no use for it"
        )
    else:
        jaxsparse.export_onnx(load_model(model), to, **settings)
        note(f"Wrote {to}. Its doc string says what goes in and what comes out.")


def _calibration(read: Reader, path: str, fitted: Any) -> Any:
    """The file as `predict` or `simulate` would take it."""
    from jaxsparse.cli.predict import read_inputs
    from jaxsparse.cli.simulate import read_recording

    if not hasattr(fitted, "simulate"):
        return read_inputs(read, path, fitted)[1]
    logged = read_recording(read, path, fitted, None, False)[0]
    return logged.u, logged.y
