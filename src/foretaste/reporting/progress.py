"""Progress output of `fit`, on standard error."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from foretaste.inference.summary import TrialRecord
from foretaste.metrics import Metric


@contextmanager
def show_trial_progress(verbose: object, metric: Metric) -> Iterator[Callable[[TrialRecord], None]]:
    """Yield a callback that shows a completed trial and the best full-fidelity score so far."""
    scores: list[float] = []

    def on_trial(record: TrialRecord) -> None:
        if record.score is not None and record.stage != "race":
            scores.append(record.score)
        result = record.status if record.score is None else f"{metric.name} {record.score:.5g}"
        best_score = f" | best score {min(scores, key=metric.to_loss):.5g}" if scores else ""
        show_message(
            f"trial {record.trial}, {record.stage}: {record.learner} on {record.rows:,} rows, "
            f"{result}{best_score}"
        )

    with show_progress(verbose) as show_message:
        yield on_trial


@contextmanager
def show_progress(verbose: object) -> Iterator[Callable[[str], None]]:
    """Yield a callback that shows a progress message, or discards it if `verbose` is false.

    On a terminal each message replaces the last. Otherwise each is printed on a new line, unless
    `verbose` is "auto".
    """
    if verbose and sys.stderr is not None and sys.stderr.isatty():
        with _open_status_line() as show_message:
            yield show_message
    elif verbose and verbose != "auto":
        yield lambda message: print(message, file=sys.stderr)
    else:
        yield lambda message: None


@contextmanager
def _open_status_line() -> Iterator[Callable[[str], None]]:
    from rich.console import Console
    from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    columns = SpinnerColumn(), TimeElapsedColumn(), TextColumn("{task.description}", markup=False)
    console = Console(stderr=True)
    with Progress(*columns, console=console, transient=True, redirect_stdout=False) as progress:
        task_id = progress.add_task("inferring column types", total=None)
        yield lambda message: progress.update(task_id, description=message)
