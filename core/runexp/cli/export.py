"""`runexp export`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from runexp.cli.files import reading_flags
from runexp.cli.plugins import PluginFiles

if TYPE_CHECKING:
    from runexp.data.options import ReadOptions


@reading_flags
def export(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="A step's folder, or a model.")],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="A new folder.")],
    int8: Annotated[bool, typer.Option("--int8", help="Quantise the encoder.")] = False,
    check: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Records to verify on. Default: the step's dev split."),
    ] = None,
    max_f1_loss: Annotated[
        float | None,
        typer.Option(metavar="POINTS", help="Fail if int8 loses more F1. Default: 0.5."),
    ] = None,
    plugins: PluginFiles = None,
    *,
    options: "ReadOptions",
) -> None:
    """Write a model as an ONNX folder, and verify it against the torch model."""
    from runexp.inference.card import compare
    from runexp.manifest.schema import MAX_F1_LOSS
    from runexp.pipeline.shipping import export_reading

    limit = MAX_F1_LOSS if max_f1_loss is None else max_f1_loss
    comparison = export_reading(model, output, int8, check, limit, plugins or (), options)
    print(f"Wrote {output}. {compare(comparison)}")
