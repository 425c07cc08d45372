"""Loads a model file as a fitted estimator."""

import os
from dataclasses import replace
from typing import Any

from foretaste.estimators import AutoClassifier, AutoEstimator, AutoRegressor
from foretaste.exceptions import ModelFileError, SettingError
from foretaste.inference.model import Model
from foretaste.inference.model_file import read_model_file
from foretaste.substrat.environments import find_python
from foretaste.substrat.estimators import SubStratClassifier, SubStratRegressor


def load(
    path: str | os.PathLike[str],
    *,
    trusted: bool = False,
    python: str | os.PathLike[str] | None = None,
) -> Any:
    """Load a fitted estimator. To only predict, `foretaste.inference.load_model` starts faster.

    Parameters
    ----------
    path : str or path-like
        A file written by an estimator's `save` or by `foretaste fit`.
    trusted : bool, default=False
        Allow a wrapped tool's model, which can run arbitrary code. A native model runs none.
    python : str or path-like, optional
        For a wrapped tool's model: the environment to use in place of the one it was fitted in.

    Returns
    -------
    AutoClassifier, AutoRegressor, SubStratClassifier or SubStratRegressor

    Raises
    ------
    ModelFileError
        If the file is corrupt, has a newer format, or needs `trusted=True`.
    """
    params, model, summary = read_model_file(path)
    is_classifier = model.target_transformer.task.is_classification
    if isinstance(model, Model):
        if python is not None:
            raise SettingError(
                f"python={str(python)!r} applies to a wrapped tool's model, but {path} contains "
                "a native model. Omit python= or --python."
            )
        estimator_class = AutoClassifier if is_classifier else AutoRegressor
        return estimator_class(**params)._set_fitted_attributes(model, summary)
    if not trusted:
        raise ModelFileError(
            f"{path} contains a model of {model.tool!r}, which can run any code. "
            "If you trust its source, pass trusted=True, or --trust."
        )
    if python is not None:
        model = replace(model, python=find_python(python))
    wrapper_class = SubStratClassifier if is_classifier else SubStratRegressor
    return (
        wrapper_class(**params)
        .set_params(python=model.python)
        ._set_fitted_attributes(model, summary)
    )


def load_native_model(path: str | os.PathLike[str]) -> Any:
    """Load an estimator, and reject a wrapped tool's model without running its code."""
    if isinstance(estimator := load(path, trusted=True), AutoEstimator):
        return estimator
    raise SettingError(
        f"{path} contains another tool's model. Fit without --tool for this command."
    )
