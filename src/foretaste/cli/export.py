"""The `foretaste export` command."""

from pathlib import Path
from typing import Annotated

import typer

from foretaste.cli.options import Force, Json, ModelPath
from foretaste.cli.output import print_output_path
from foretaste.cli.output_paths import check_output


def export(
    model: ModelPath,
    out: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The ONNX file to write. Default: MODEL with .onnx."),
    ] = None,
    force: Force = False,
    json: Json = False,
) -> None:
    """Export a model to ONNX, for deployment without foretaste."""
    out = out or model.with_suffix(".onnx")
    check_output(out, force, [model])

    from foretaste.loading import load_native_model

    load_native_model(model).to_onnx(out)
    print_output_path(out, json)
