"""The `foretaste fit` command."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from foretaste.cli.column_options import parse_column_kinds, resolve_column
from foretaste.cli.options import (
    DataPath,
    Device,
    Encoding,
    Executor,
    Force,
    HasHeader,
    Jobs,
    Json,
    Python,
    Seed,
    Separator,
    Sheet,
)
from foretaste.cli.output import print_skipped_rows
from foretaste.cli.output_paths import check_output
from foretaste.exceptions import SettingError


class TaskName(StrEnum):
    auto = "auto"
    classification = "classification"
    binary = "binary"
    multiclass = "multiclass"
    regression = "regression"


def _create_column_option(help: str) -> typer.models.OptionInfo:
    return typer.Option(metavar="COLUMN", help=help)


def fit(
    data: DataPath,
    target: Annotated[str, _create_column_option("The target column.")],
    task: Annotated[
        TaskName, typer.Option(help="auto infers the task from the metric, then from the target.")
    ] = TaskName.auto,
    metric: Annotated[
        str,
        typer.Option(
            metavar="NAME",
            help="The metric to optimize, such as log_loss, roc_auc, accuracy, rmse or mae.",
        ),
    ] = "auto",
    pos_label: Annotated[
        str | None,
        typer.Option(
            metavar="LABEL", help="The positive class. Default: 1, yes, or the minority class."
        ),
    ] = None,
    threshold: Annotated[
        float | None,
        typer.Option(
            min=0,
            max=1,
            metavar="P",
            help="The decision threshold on the positive class's probability.",
        ),
    ] = None,
    time: Annotated[
        float | None, typer.Option(metavar="SECONDS", help="The time budget, a hard limit.")
    ] = None,
    trials: Annotated[
        int | None,
        typer.Option(
            min=1, metavar="N", help="The maximum number of trials, a reproducible budget."
        ),
    ] = None,
    predict_time: Annotated[
        float | None,
        typer.Option(metavar="SECONDS", help="The maximum prediction latency per row."),
    ] = None,
    jobs: Jobs = None,
    memory: Annotated[
        str | None,
        typer.Option(
            metavar="SIZE", help="The memory limit, such as 4GB. Default: available memory."
        ),
    ] = None,
    executor: Executor = "local",
    device: Device = "cpu",
    drop: Annotated[
        list[str] | None,
        _create_column_option("A column to exclude from the features. Repeatable."),
    ] = None,
    group: Annotated[
        str | None, _create_column_option("Group IDs for grouped cross-validation.")
    ] = None,
    time_column: Annotated[
        str | None, _create_column_option("Sort by this column, and validate on the latest rows.")
    ] = None,
    weight: Annotated[str | None, _create_column_option("A column of sample weights.")] = None,
    kind: Annotated[
        list[str] | None,
        typer.Option(
            metavar="COLUMN=KIND",
            help="A column's type or format: number, category, date, text, ignore, decimal-comma, "
            "decimal-point, day-first or month-first. Repeatable.",
        ),
    ] = None,
    learner: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Restrict the search to this learner. Repeatable."),
    ] = None,
    validation: Annotated[
        Path | None, typer.Option(metavar="DATA", help="A separate validation set.")
    ] = None,
    history: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Warm-start from this run history, and add this run."),
    ] = None,
    run_dir: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Checkpoint trials here, and resume from them."),
    ] = None,
    metabase: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            exists=True,
            dir_okay=False,
            help="A custom meta-base for the warm start.",
        ),
    ] = None,
    tool: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="An AutoML tool to accelerate: flaml, autogluon, tpot, h2o or auto-sklearn.",
        ),
    ] = None,
    python: Python = None,
    subset: Annotated[
        str | None,
        typer.Option(
            metavar="METHOD", help="The subset selection method for --tool. Default: auto."
        ),
    ] = None,
    no_fine_tune: Annotated[
        bool,
        typer.Option("--no-fine-tune", help="With --tool, skip fine-tuning on the full dataset."),
    ] = False,
    encoding: Encoding = None,
    separator: Separator = None,
    sheet: Sheet = None,
    has_header: HasHeader = None,
    seed: Seed = 0,
    out: Annotated[Path, typer.Option(metavar="FILE", help="The model file to write.")] = Path(
        "model.foretaste"
    ),
    report: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also write an HTML report.")
    ] = None,
    force: Force = False,
    json: Json = False,
) -> None:
    """Select models, tune hyperparameters and save an ensemble."""
    input_paths = [data, validation, metabase, history, run_dir]
    check_output(out, force, input_paths)
    if report is not None:
        if report.expanduser().resolve() == out.expanduser().resolve():
            raise SettingError(f"--report and --out are both {out}. Use two different paths.")
        check_output(report, force, input_paths, "--report")
    column_kinds = parse_column_kinds(kind, has_header)
    drop = [resolve_column(name, has_header) for name in drop or ()]
    target = resolve_column(target, has_header)
    weight, group, time_column = (
        resolve_column(name, has_header) for name in (weight, group, time_column)
    )
    if time is not None and not 0 < time < float("inf"):
        raise SettingError(f"--time must be a number of seconds above 0, not {time}.")
    if tool is None:
        _reject_options("needs --tool", python=python, subset=subset, no_fine_tune=no_fine_tune)
    else:
        _reject_options(
            "does not work with --tool",
            group=group,
            time_column=time_column,
            validation=validation,
            weight=weight,
            trials=trials,
            learner=learner,
            history=history,
            run_dir=run_dir,
            report=report,
            memory=memory,
            executor=executor != "local",
            device=device != "cpu",
            predict_time=predict_time,
        )

    from foretaste.cli.fit_output import print_fit_summary, write_fit_report
    from foretaste.data.column_roles import ColumnRoles, find_column
    from foretaste.data.file_dataset import FileDataset
    from foretaste.data.task_inference import is_regression_target
    from foretaste.estimators import AutoClassifier, AutoRegressor, TableEstimator
    from foretaste.fitting.config import count_nodes_and_threads
    from foretaste.fitting.out_of_core import can_stream
    from foretaste.io.read_options import ReadOptions
    from foretaste.learners.registry import resolve_learners
    from foretaste.metrics import is_regression_metric
    from foretaste.substrat.estimators import SubStratClassifier, SubStratRegressor
    from foretaste.utils.memory import get_data_memory_budget, parse_memory_limit

    resolve_learners(learner or None, device)  # validate the options before reading a large file
    count_nodes_and_threads(executor, jobs)
    read_options = ReadOptions([target], encoding, separator, sheet, has_header)
    memory_budget = get_data_memory_budget(parse_memory_limit(memory))
    roles = ColumnRoles(target, weight, group, time_column, drop, column_kinds, is_cli=True)
    dataset = FileDataset.read(
        data, roles, read_options, memory_budget, seed, not tool and can_stream(learner)
    )
    table = dataset.sample.rows
    y, column_kinds = roles.get_target(table), roles.get_column_kinds(table)
    if task != TaskName.auto:
        is_regression = task == TaskName.regression
    elif metric != "auto":
        is_regression = is_regression_metric(metric)
    else:
        is_regression = is_regression_target(y, column_kinds.get(y.name))

    validation_data = None
    if validation is not None:
        target_role = ColumnRoles(target, is_cli=True)
        validation_dataset = FileDataset.read(
            validation, target_role, read_options, memory_budget // 4, seed
        )
        print_skipped_rows(validation, validation_dataset.skipped_rows)
        sample = validation_dataset.sample
        weights = validation_dataset.combine_weights(find_column(sample.rows, weight))
        validation_data = sample.rows, target_role.get_target(sample.rows), weights
    params: dict[str, Any] = {
        "metric": metric,
        "column_kinds": column_kinds or None,
        "metabase": metabase,
        "n_jobs": jobs or -1,
        "random_state": seed,
        **({} if time is None else {"time_budget": time}),
    }
    if is_regression:
        _reject_options(
            "needs a binary target, but the task is regression",
            pos_label=pos_label is not None,
            threshold=threshold is not None,
        )
    else:
        params |= {"pos_label": pos_label, "threshold": "auto" if threshold is None else threshold}
    estimator: TableEstimator
    if tool is None:
        estimator = (AutoRegressor if is_regression else AutoClassifier)(
            max_trials=trials,
            predict_time=predict_time,
            learners=learner or None,
            split="time" if time_column and validation_data is None else "auto",
            history=history,
            run_dir=run_dir,
            memory_limit=memory,
            device=device,
            executor=executor,
            **params,
        ).fit(dataset, target, validation=validation_data)
    else:
        estimator = (SubStratRegressor if is_regression else SubStratClassifier)(
            tool, subset=subset or "auto", fine_tune=not no_fine_tune, python=python, **params
        ).fit(dataset, target)
    estimator.save(out)
    print_fit_summary(estimator, out, json)
    if report is not None:
        write_fit_report(estimator, report, roles.get_features(table), y)


def _reject_options(reason: str, **options: object) -> None:
    """Raise `SettingError` for the first of `options` that has a true value."""
    if names := [name.replace("_", "-") for name, value in options.items() if value]:
        raise SettingError(f"--{names[0]} {reason}. Remove --{names[0]}.")
