"""`jaxsparse export`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

import jaxsparse
from jaxsparse.cli.files import check_outputs, load_model
from jaxsparse.cli.options import ModelFile
from jaxsparse.cli.terminal import note


def export(
    model: ModelFile,
    to: Annotated[Path, Option("--to", metavar="FILE", help="FILE.h for C, or FILE.onnx.")],
    name: Annotated[
        str | None,
        Option("--name", metavar="NAME", help="What the C functions start with; by default the file's stem."),
    ] = None,
    double: Annotated[bool, Option("--double", help="Use double in the place of float.")] = False,
    tolerance: Annotated[
        float | None,
        Option(
            metavar="SHARE",
            help="The rounding error allowed, in standard deviations of the output; by default 1e-5. "
            "A model that float cannot keep within it computes in double.",
        ),
    ] = None,
) -> None:
    """Write a saved model as a C header or as ONNX."""
    check_outputs([to], [model])
    suffix = to.suffix.lower()
    precision: dict[str, Any] = {"double": double} | ({} if tolerance is None else {"tolerance": tolerance})
    if suffix in (".h", ".hpp"):
        jaxsparse.export_c(load_model(model), to, name, **precision)
        note(f"Wrote {to}. Its top comment says what goes in and what comes out.")
    elif suffix != ".onnx":
        raise ValueError(f"--to must name a file that ends in .h or .onnx, not {to}")
    elif name is not None:
        raise ValueError("--name is for a C header; ONNX has no use for it")
    else:
        jaxsparse.export_onnx(load_model(model), to, **precision)
        note(f"Wrote {to}. Its doc string says what goes in and what comes out.")
