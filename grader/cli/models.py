"""Commands for one model."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

import grader
from grader.base.files import write_atomically
from grader.cli.options import OptionalId
from grader.cli.terminal import inert, say, short, table

if TYPE_CHECKING:
    from grader.base.model import ArraySpec

app = typer.Typer()

_ROWS_SHOWN = 50


@app.command()
def inspect(model: Path, assignment: OptionalId = None) -> None:
    """Show a model's format and layers, or why it cannot be graded."""
    summary = grader.inspect(model, assignment=assignment)
    reason = f" ({summary.engine_reason})" if summary.engine_reason else ""
    for line in (
        f"Format:     {summary.format}",
        f"Keras:      {summary.keras_version or 'unknown'}",
        f"Engine:     {summary.engine}{reason}",
        f"Input:      {_described(summary.inputs)}",
        f"Output:     {_described(summary.outputs)}",
        f"Parameters: {summary.parameters:,}",
        "",
    ):
        say(inert(line))
    rows = (
        [x.name, x.kind, x.activation or "", str(x.output_shape), f"{x.parameters:,}"]
        for x in summary.layers
    )
    table(["layer", "kind", "activation", "output", "parameters"], rows, right=(4,))


def _described(specs: "tuple[ArraySpec, ...]") -> str:
    """A size that the file leaves open is shown as None, as Keras shows it."""
    ends = []
    for spec in specs:
        shape = tuple(None if axis in spec.open_axes else n for axis, n in enumerate(spec.shape))
        name = f"{spec.name} " if len(specs) > 1 else ""
        dtype = "" if spec.dtype == "float32" else f" {spec.dtype}"
        example = f", shown below for {spec.shape}" if spec.open_axes else ""
        ends.append(f"{name}{shape}{dtype}{example}")
    return "; ".join(ends)


@app.command()
def predict(
    model: Path,
    examples: Annotated[Path, Argument(metavar="INPUT", help="A picture, table, text or arrays.")],
    assignment: OptionalId = None,
    out: Annotated[
        Path | None,
        Option(metavar="FILE.npy", help="Save the raw outputs; several are saved as an .npz file."),
    ] = None,
) -> None:
    """Run one model on a picture, a table, lines of text or NumPy arrays."""
    import io

    import numpy as np

    from grader.base.zips import npz

    prediction = grader.predict(model, examples, assignment=assignment)
    values = prediction.outputs if prediction.values is None else prediction.values
    several = prediction.named_outputs if len(prediction.named_outputs) > 1 else {}
    if several:
        say(inert(f"Each row joins the outputs {', '.join(several)}."))
        values = np.hstack([y.reshape(len(y), -1) for y in several.values()])
    if prediction.convention:
        say(f"The model expects the `{prediction.convention}` scale, and was given that.")
    for number, row in enumerate(values[:_ROWS_SHOWN]):
        if prediction.classes:
            say(f"{prediction.classes[number]}  {row.max():.1%}")
        else:
            say(" ".join(f"{value:.6g}" for value in row.ravel()))
    if len(values) > _ROWS_SHOWN:
        say(f"... and {len(values) - _ROWS_SHOWN:,} more{'' if out else '; `--out` saves all'}.")
    if out:
        if several or out.suffix == ".npz":
            content = npz(dict(prediction.named_outputs) or {"output": prediction.outputs})
        else:
            np.save(saved := io.BytesIO(), prediction.outputs)
            content = saved.getvalue()
        write_atomically(out, content)
        say(f"Wrote {short(out)}")
