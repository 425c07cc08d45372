"""Loads a saved model for prediction only, without importing any training code."""

import os
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from foretaste.columns.dataframes import Frame, RecordFrame, as_frame
from foretaste.exceptions import ModelFileError, SettingError
from foretaste.inference.model import Model
from foretaste.inference.model_file import read_model_file
from foretaste.inference.schema import Schema
from foretaste.utils.arrays import Array, RawPredictions
from foretaste.utils.threads import count_batch_threads


class FrameModel(Protocol):
    """A native model or a wrapped tool's."""

    @property
    def schema(self) -> Schema: ...

    def predict_raw(self, frame: Frame, n_threads: int) -> RawPredictions: ...


def compute_raw_predictions(model: FrameModel, X: Any, n_jobs: int | None) -> RawPredictions:
    """Predict for a record, a list of records, a table, or a file, which is read in batches."""
    if isinstance(X, str | os.PathLike):
        # The file readers import Polars.
        from foretaste.io.files import read_batches
        from foretaste.io.read_options import ReadOptions

        batches = read_batches(Path(X).expanduser(), ReadOptions(model.schema.names))
        return np.concatenate([compute_raw_predictions(model, batch, n_jobs) for batch in batches])
    is_empty = isinstance(X, list) and not X
    frame = RecordFrame({name: [] for name in model.schema.names}, 0) if is_empty else as_frame(X)
    return model.predict_raw(frame, count_batch_threads(n_jobs, frame.n_rows))


class TablePredictor:
    """A fitted model that only predicts. `load_model` creates it.

    Every method takes `X` as a record (a dict from column name to value), a list of records, a
    pandas, Polars or Arrow table, an array, a sparse matrix, or the path of a table file. A key
    that only some records lack is a missing value in those records.

    Attributes
    ----------
    n_jobs : int or None
        The number of cores to use for a batch; -1 is all.
    """

    def __init__(self, model: Model, n_jobs: int | None = -1) -> None:
        self._model = model
        self._task = model.target_transformer.task
        self.n_jobs = n_jobs

    def __repr__(self) -> str:
        return f"<TablePredictor: {self._task.name}, {len(self._model.schema.names)} columns>"

    @property
    def classes_(self) -> Array:
        """The class labels of a classifier, in the order of `predict_proba`'s columns."""
        if not self._task.is_classification:
            raise AttributeError("classes_ needs a classifier, but the task is regression.")
        return self._model.target_transformer.classes

    @property
    def pos_label_(self) -> Any:
        """The positive class of a binary classifier, and otherwise None."""
        return self._model.target_transformer.positive_label

    @property
    def threshold_(self) -> float | None:
        """The probability above which `predict` returns `pos_label_`. It can be assigned.

        None unless the model is a binary classifier.
        """
        return self._model.probability_threshold

    @threshold_.setter
    def threshold_(self, threshold: float) -> None:
        self._model = self._model.with_probability_threshold(threshold)

    def predict(self, X: Any) -> Array:
        """Predict class labels or target values.

        Parameters
        ----------
        X : dict, list of dict, table or path
            Rows with the columns that the model uses.

        Returns
        -------
        ndarray of shape (n_rows,)
            A single record gives an array of length 1.
        """
        return self._model.to_predictions(compute_raw_predictions(self._model, X, self.n_jobs))

    def predict_proba(self, X: Any) -> Array:
        """Predict a classifier's class probabilities.

        Parameters
        ----------
        X : dict, list of dict, table or path
            Rows with the columns that the model uses.

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
            The columns are in the order of `classes_`.
        """
        if not self._task.is_classification:
            raise SettingError(
                "predict_proba needs a classifier, but the task is regression. Use predict or "
                "predict_interval."
            )
        return self._task.to_probabilities(compute_raw_predictions(self._model, X, self.n_jobs))

    def predict_interval(self, X: Any, coverage: float = 0.9) -> Array:
        """Predict a regressor's conformal prediction intervals.

        Parameters
        ----------
        X : dict, list of dict, table or path
            Rows with the columns that the model uses.
        coverage : float, default=0.9
            The probability that an interval contains the true value.

        Returns
        -------
        ndarray of shape (n_rows, 2)
            The lower and upper bounds.
        """
        raw_predictions = compute_raw_predictions(self._model, X, self.n_jobs)
        return self._model.to_intervals(raw_predictions, coverage)


def load_model(path: str | os.PathLike[str]) -> TablePredictor:
    """Load a model for prediction, with fewer imports than `foretaste.load`.

    No code from the file is run.

    Parameters
    ----------
    path : str or path-like
        A file written by an estimator's `save` or by `foretaste fit`.

    Returns
    -------
    TablePredictor
        It predicts exactly as the saved estimator does, with the same `n_jobs`.

    Raises
    ------
    ModelFileError
        If the file is corrupt, has a newer format, or contains a wrapped tool's model.
    """
    params, model, _ = read_model_file(path)
    if not isinstance(model, Model):
        raise ModelFileError(
            f"{path} contains a wrapped tool's model, which load_model cannot run. If you trust "
            "its source, use foretaste.load(path, trusted=True)."
        )
    return TablePredictor(model, params.get("n_jobs", -1))
