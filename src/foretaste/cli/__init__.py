"""The command-line interface. Commands import the library lazily, to keep `--help` fast."""

import io
import sys
import warnings
from typing import Annotated

import typer

import foretaste
from foretaste.cli import (
    demo,
    environment,
    evaluate,
    export,
    fit,
    metabase,
    predict,
    report,
    subset,
)
from foretaste.cli.output import print_message

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (
    *(demo.demo, fit.fit, predict.predict, evaluate.evaluate),
    *(report.report, export.export, subset.subset, environment.environment),
):
    app.command()(command)
app.add_typer(metabase.app, name="metabase")


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print(f"foretaste {foretaste.__version__}")
        raise typer.Exit


@app.callback()
def _parse_global_options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Fast AutoML for tabular data: classification and regression in seconds."""


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # the locale may be unable to encode a label
        sys.stdout.reconfigure(errors="backslashreplace")
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: print_message(f"Warning: {message}")
        try:
            app(prog_name="foretaste")
        except (foretaste.ForetasteError, OSError) as error:
            print_message("\n".join([f"Error: {error}", *getattr(error, "__notes__", ())]))
            sys.exit(1)
        except MemoryError:
            print_message(
                "Error: Out of memory. Use fewer rows or columns, or a machine with more memory."
            )
            sys.exit(1)
