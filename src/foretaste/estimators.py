"""The scikit-learn estimators `AutoClassifier` and `AutoRegressor`, and their base classes."""

import dataclasses
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, is_regressor
from sklearn.metrics import r2_score
from sklearn.utils.validation import check_is_fitted

from foretaste.columns.dataframes import as_frame
from foretaste.data.file_dataset import FileDataset
from foretaste.data.targets import as_vector, read_numeric_column, read_weights
from foretaste.exceptions import import_optional
from foretaste.fitting.config import FitConfig
from foretaste.fitting.input_validation import FitInputs
from foretaste.fitting.out_of_core import read_file_dataset
from foretaste.fitting.pipeline import fit_model
from foretaste.inference.explanations import compute_feature_importances, explain_predictions
from foretaste.inference.model_file import MODEL_FILE
from foretaste.inference.summary import FitSummary
from foretaste.inference.table_predictor import compute_raw_predictions
from foretaste.learners.lightgbm import to_library_params
from foretaste.reporting.progress import show_trial_progress
from foretaste.reporting.summary_fields import render_notebook_html
from foretaste.utils.arrays import Array, RawPredictions
from foretaste.utils.budget import WallClock
from foretaste.utils.threads import count_threads
from foretaste.warmstart import MetaBase
from foretaste.warmstart.portfolio import Portfolio


class TableEstimator(BaseEstimator):
    """Base class for prediction and persistence, shared with the SubStrat estimators."""

    n_jobs: int | None
    model_: Any

    def predict(self, X: Any) -> Array:
        """Predict class labels or target values.

        Parameters
        ----------
        X : DataFrame, array, sparse matrix, dict, list of dict or path
            A table, one record, a list of records, or a data file or directory, with the
            features seen in `fit`. Columns are matched by name if both tables have names.
            Missing values and unseen categories are allowed.

        Returns
        -------
        ndarray of shape (n_samples,)
            Labels from `classes_` for a classifier, and floats for a regressor.
        """
        raw_predictions = self._predict_raw(X)
        return self.model_.to_predictions(raw_predictions)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Save the fitted model to a file that `foretaste.load` reads.

        Constructor parameters that are arbitrary objects, such as a scorer or a splitter, are
        not saved.

        Parameters
        ----------
        path : str or path-like
            The output file. An existing file is replaced atomically.
        """
        check_is_fitted(self)
        params = {
            name: value for name, value in self.get_params(False).items() if _is_serializable(value)
        }
        contents = {"params": params, "model": self.model_, "summary": self.summary_}
        MODEL_FILE.write(contents, Path(path).expanduser())

    @property
    def validation_score_(self) -> float:
        """The ensemble's estimated `metric` on unseen data, from the validation rows."""
        check_is_fitted(self)
        return self.summary_.score

    @property
    def baseline_score_(self) -> float:
        """The validation score of a constant prediction, for comparison."""
        check_is_fitted(self)
        return self.summary_.baseline_score

    @property
    def column_kinds_(self) -> dict[str, str]:
        """The type of each input column: "number", "category", "date", "text" or "ignore"."""
        check_is_fitted(self)
        return dict(self.model_.schema.column_types)

    def _set_fitted_attributes(self, model: Any, summary: FitSummary) -> Self:
        """Set the fitted attributes from `model` and `summary`."""
        self.model_, self.summary_ = model, summary
        self.n_features_in_ = len(model.schema.names)
        self.__dict__.pop("feature_names_in_", None)
        if model.schema.is_named:
            self.feature_names_in_ = np.array(model.schema.names, dtype=object)
        if model.target_transformer.task.is_classification:
            self.classes_ = model.target_transformer.classes
        return self

    def _predict_raw(self, X: Any) -> RawPredictions:
        check_is_fitted(self)
        return compute_raw_predictions(self.model_, X, self.n_jobs)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        input_tags = tags.input_tags
        input_tags.allow_nan = input_tags.sparse = input_tags.string = True
        return tags


class TableClassifier(ClassifierMixin, TableEstimator):
    def predict_proba(self, X: Any) -> Array:
        """Predict class probabilities.

        Parameters
        ----------
        X : DataFrame, array, sparse matrix, dict, list of dict or path
            The input samples, as for `predict`.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            The probabilities, with columns in the order of `classes_`.
        """
        raw_predictions = self._predict_raw(X)
        return self.model_.target_transformer.task.to_probabilities(raw_predictions)

    @property
    def pos_label_(self) -> Any:
        """The positive class of a binary target, or None for a multiclass target."""
        check_is_fitted(self)
        return self.model_.target_transformer.positive_label

    @property
    def threshold_(self) -> float | None:
        """The decision threshold of a binary target, or None for a multiclass target.

        `predict` returns `pos_label_` if its probability exceeds this value. Assign to this
        attribute to change the threshold without refitting.
        """
        check_is_fitted(self)
        return self.model_.probability_threshold

    @threshold_.setter
    def threshold_(self, threshold: float) -> None:
        check_is_fitted(self)
        self.model_ = self.model_.with_probability_threshold(threshold)


class TableRegressor(RegressorMixin, TableEstimator):
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the coefficient of determination (R²) of the predictions.

        Parameters
        ----------
        X : DataFrame, array, sparse matrix, dict, list of dict or path
            The input samples, as for `predict`.
        y : array-like of shape (n_samples,)
            The true values. Strings such as "142 min" are parsed in the format seen in `fit`.
        sample_weight : array-like of shape (n_samples,), optional
            Non-negative sample weights.

        Returns
        -------
        float
            R², regardless of `metric`.
        """
        predictions, schema = self.predict(X), self.model_.schema
        y = as_vector(y, "y", len(predictions))
        y = read_numeric_column(y, "A regression target", schema.target_format)[0]
        weights = read_weights(sample_weight, len(y), schema.weight_format)
        return float(r2_score(y, predictions, sample_weight=weights))


class AutoEstimator(TableEstimator):
    """
    Parameters
    ----------
    time_budget : float, optional
        Wall-clock time limit for `fit`, in seconds. It is exceeded only if no model has been
        trained by then. With a time limit, the result depends on the machine's speed.
    max_trials : int, optional
        Maximum number of trials (learner and hyperparameter configurations). Without
        `time_budget`, the result is reproducible. With neither limit, the search budget is
        derived from the dataset size.
    predict_time : float, optional
        Maximum prediction latency in seconds per row, measured in a batch on one core.
    metric : str or callable, default="auto"
        The metric to optimize: "log_loss" (the default for classification), "roc_auc",
        "average_precision", "accuracy", "balanced_accuracy", "f1", "f1_macro", "rmse" (the
        default for regression), "mse", "mae", "r2", or a scikit-learn scorer or its name.
    pos_label : class label, optional
        Classifier only: the positive class of a binary target. The default is 1, True or "yes"
        if the labels follow such a convention, and otherwise the minority class.
    threshold : "auto" or float, default="auto"
        Classifier only: the decision threshold on the positive class's probability. "auto" tunes
        it if `metric` scores predicted labels, which helps with class imbalance, and is 0.5
        otherwise.
    learners : list of str, optional
        The model families to search. The default is "lightgbm", "linear", "forest", "kernel" and
        "mlp"; "xgboost", "catboost" and "neighbours" are also available.
    split : {"auto", "cv", "holdout", "time"} or splitter, default="auto"
        The validation strategy: k-fold cross-validation, a random holdout, a holdout of the
        latest rows by the date column, or a scikit-learn splitter. "auto" chooses "cv" or
        "holdout" from the dataset size and the budget.
    column_kinds : dict, optional
        Maps column names to types, overriding type inference: "number", "category", "date",
        "text" or "ignore". For ambiguous number or date formats: "decimal-comma",
        "decimal-point", "day-first" or "month-first".
    history : str or path-like, optional
        A directory of past runs. `fit` warm-starts from their best candidates, and adds this run.
    run_dir : str or path-like, optional
        A checkpoint directory for finished trials. Repeating the call resumes the search.
    executor : {"local", "ray"}, default="local"
        Run trials in this process, or distributed on a Ray cluster.
    metabase : MetaBase, str or path-like, optional
        Results on other datasets for the warm start (meta-learning), replacing the bundled ones.
    memory_limit : str or int, optional
        Memory limit of the whole process, in bytes or as a string such as "4GB". The default is
        derived from the available memory. A table that exceeds it is subsampled.
    device : {"cpu", "cuda"}, default="cpu"
        "cuda" trains XGBoost on an NVIDIA GPU, and adds it to the default `learners`. It requires
        the `gpu` extra. The other learners and all predictions use the CPU.
    n_jobs : int, default=-1
        The number of CPU cores to use; -1 means all.
    random_state : int, RandomState or None, default=0
        The seed for splitting, subsampling and training.
    verbose : bool, int or "auto", default="auto"
        Whether to print progress to standard error. "auto" prints only to a terminal.

    Attributes
    ----------
    validation_score_ : float
        `metric` on validation rows that were used neither for training nor to select the
        ensemble weights.
    baseline_score_ : float
        The validation score of a constant prediction.
    classes_ : ndarray of shape (n_classes,)
        Classifier only: the sorted class labels.
    pos_label_ : class label or None
        Classifier only: the positive class of a binary target.
    threshold_ : float or None
        Classifier only: the decision threshold of a binary target. It can be assigned.
    leaderboard_ : pandas.DataFrame
        One row per trial, with its learner, hyperparameters, score and ensemble weight.
    feature_importances_ : ndarray of shape (n_features_in_,)
        The relative importance of each input column, computed on access.
    best_learner_ : str
        The learner of the best single trial.
    best_params_ : dict
        The hyperparameters of the best single trial.
    column_kinds_ : dict
        The inferred or declared type of each input column.
    summary_ : FitSummary
        Scores per validation strategy, row counts, ignored columns and data leakage findings.
    n_features_in_ : int
        The number of input columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The input column names. Defined only if `X` has column names.
    """

    def __init__(
        self,
        time_budget: float | None = None,
        max_trials: int | None = None,
        *,
        predict_time: float | None = None,
        metric: Any = "auto",
        learners: Sequence[str] | None = None,
        split: Any = "auto",
        column_kinds: Mapping[Any, str] | None = None,
        history: str | os.PathLike[str] | None = None,
        run_dir: str | os.PathLike[str] | None = None,
        executor: str = "local",
        metabase: MetaBase | str | os.PathLike[str] | None = None,
        memory_limit: str | int | None = None,
        device: str = "cpu",
        n_jobs: int | None = -1,
        random_state: Any = 0,
        verbose: int | str = "auto",
    ) -> None:
        self.time_budget = time_budget
        self.max_trials = max_trials
        self.predict_time = predict_time
        self.metric = metric
        self.learners = learners
        self.split = split
        self.column_kinds = column_kinds
        self.history = history
        self.run_dir = run_dir
        self.executor = executor
        self.metabase = metabase
        self.memory_limit = memory_limit
        self.device = device
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        groups: Any = None,
        validation: tuple[Any, ...] | None = None,
    ) -> Self:
        """Search learners and hyperparameters, and fit an ensemble of the best trials.

        Parameters
        ----------
        X : DataFrame, array, sparse matrix or path
            The training data: a pandas, Polars or Arrow table, a NumPy array or a SciPy sparse
            matrix. Numeric, categorical, boolean, datetime and text columns are accepted, with
            missing values. A file or directory may be larger than memory; `y`, `sample_weight`
            and `groups` are then column names.
        y : array-like of shape (n_samples,) or str
            The target, without missing values.
        sample_weight : array-like of shape (n_samples,) or str, optional
            Non-negative weights for training and validation. Rows of weight 0 are excluded.
        groups : array-like of shape (n_samples,) or str, optional
            Group labels. A group is never split between training and validation.
        validation : tuple (X, y) or (X, y, sample_weight), optional
            A validation set that replaces `split`. It is never used for training.

        Returns
        -------
        self
            The fitted estimator.

        Raises
        ------
        DataError
            If the data is invalid.
        SettingError
            If a constructor parameter is invalid.
        FitError
            If every trial fails, or no model meets `predict_time`.
        """
        config = FitConfig.from_params(self.get_params(deep=False), is_regressor(self))
        if isinstance(X, str | os.PathLike):
            X = read_file_dataset(Path(X).expanduser(), y, sample_weight, groups, config)
        clock, inputs = WallClock(), FitInputs(X, y, sample_weight, groups, validation)
        if isinstance(X, FileDataset):
            inputs = FitInputs.from_file_dataset(X, validation, is_regressor(self))
        portfolio = Portfolio(MetaBase.of(self.metabase))
        with show_trial_progress(self.verbose, config.metric) as on_trial:
            return self._set_fitted_attributes(
                *fit_model(inputs, config, portfolio, clock, on_trial)
            )

    @property
    def leaderboard_(self) -> pd.DataFrame:
        """One row per trial, best first: learner, hyperparameters, score and ensemble weight."""
        check_is_fitted(self)
        leaderboard = pd.DataFrame(map(dataclasses.asdict, self.summary_.trials))
        return leaderboard.astype({"score": float})

    @property
    def best_learner_(self) -> str:
        """The learner of the best single trial. Predictions come from the whole ensemble."""
        check_is_fitted(self)
        return self.summary_.trials[0].learner

    @property
    def best_params_(self) -> dict[str, Any]:
        """The hyperparameters of the best single trial, under the boosting library's names."""
        is_lightgbm, params = self.best_learner_ == "lightgbm", self.summary_.trials[0].params
        return to_library_params(params) if is_lightgbm else dict(params)

    @property
    def feature_importances_(self) -> Array:
        """The feature importance of each input column, computed on access.

        It is the column's fraction of the variation in the contributions that `explain` returns,
        over a background sample stored in the model.
        """
        check_is_fitted(self)
        background = self.model_.background
        return compute_feature_importances(
            self.model_, background.X, background.tfidf_matrices, count_threads(self.n_jobs)
        )

    def explain(self, X: Any) -> pd.DataFrame:
        """Explain each prediction as a sum of feature contributions (SHAP-style attributions).

        Parameters
        ----------
        X : DataFrame, array, sparse matrix, dict or list of dict
            The samples to explain, with the features seen in `fit`.

        Returns
        -------
        pandas.DataFrame
            One column per input column, followed by "(baseline)". For a regressor, each row sums
            to the prediction. For a binary classifier, it sums to the log-odds of `classes_[1]`,
            even if `pos_label_` is `classes_[0]`. A multiclass classifier has one row per sample
            and class, which sums to that class's logit.
        """
        check_is_fitted(self)
        index = X.index if isinstance(X, pd.DataFrame) else None
        return explain_predictions(self.model_, as_frame(X), index, count_threads(self.n_jobs))

    def report(self, path: str | os.PathLike[str], X: Any = None, y: Any = None) -> None:
        """Write a self-contained HTML report with scores, feature importance and the leaderboard.

        Parameters
        ----------
        path : str or path-like
            The output file.
        X : DataFrame, array or sparse matrix, optional
            Samples for additional plots, preferably a test set.
        y : array-like of shape (n_samples,), optional
            The true target of `X`, for the error analysis. Without it, errors are those of the
            validation rows.
        """
        from foretaste.reporting.report import write_report  # Matplotlib is slow to import

        check_is_fitted(self)
        path = Path(path).expanduser()
        write_report(self.model_, self.summary_, path, X, y, count_threads(self.n_jobs))

    def to_onnx(self, path: str | os.PathLike[str]) -> None:
        """Export the preprocessing and the ensemble as one ONNX graph, with one input per column.

        Parameters
        ----------
        path : str or path-like
            The output file.

        Raises
        ------
        ExportError
            If a component of the model cannot be converted.
        MissingExtraError
            If the `onnx` extra is not installed.
        """
        check_is_fitted(self)
        import_optional("onnx")
        from foretaste.export.model import write_onnx

        write_onnx(self.model_, Path(path).expanduser())

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        bundle = super()._repr_mimebundle_(**options)
        if hasattr(self, "model_") and "text/html" in bundle:
            bundle["text/html"] = self._repr_html_inner()
        return bundle

    def _repr_html_inner(self) -> str:
        if not hasattr(self, "model_"):
            return super()._repr_html_inner()
        return render_notebook_html(type(self).__name__, self.summary_, self.model_)


def _insert_shared_sections(docstring: str | None) -> str | None:
    """Insert the Parameters and Attributes of `AutoEstimator` before the Examples section."""
    return docstring and docstring.replace("\nExamples", f"{AutoEstimator.__doc__}\nExamples")


class AutoClassifier(TableClassifier, AutoEstimator):
    """AutoML classifier for tabular data, with binary or multiclass targets.

    `fit` infers column types, preprocesses the features, tunes the hyperparameters of several
    learners from a warm start, and builds a weighted ensemble.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True, as_frame=True)
    >>> model = AutoClassifier(max_trials=3).fit(X, y)
    >>> model.predict(X.iloc[[0, 50, 100], ::-1])  # columns are matched by name
    array([0, 1, 2])
    """

    __doc__ = _insert_shared_sections(__doc__)

    def __init__(
        self,
        time_budget: float | None = None,
        max_trials: int | None = None,
        *,
        predict_time: float | None = None,
        metric: Any = "auto",
        pos_label: Any = None,
        threshold: float | str = "auto",
        learners: Sequence[str] | None = None,
        split: Any = "auto",
        column_kinds: Mapping[Any, str] | None = None,
        history: str | os.PathLike[str] | None = None,
        run_dir: str | os.PathLike[str] | None = None,
        executor: str = "local",
        metabase: MetaBase | str | os.PathLike[str] | None = None,
        memory_limit: str | int | None = None,
        device: str = "cpu",
        n_jobs: int | None = -1,
        random_state: Any = 0,
        verbose: int | str = "auto",
    ) -> None:
        super().__init__(
            time_budget=time_budget,
            max_trials=max_trials,
            predict_time=predict_time,
            metric=metric,
            learners=learners,
            split=split,
            column_kinds=column_kinds,
            history=history,
            run_dir=run_dir,
            executor=executor,
            metabase=metabase,
            memory_limit=memory_limit,
            device=device,
            n_jobs=n_jobs,
            random_state=random_state,
            verbose=verbose,
        )
        self.pos_label = pos_label
        self.threshold = threshold


class AutoRegressor(TableRegressor, AutoEstimator):
    """AutoML regressor for tabular data.

    `fit` infers column types, preprocesses the features, tunes the hyperparameters of several
    learners from a warm start, and builds a weighted ensemble.

    Examples
    --------
    >>> X = pd.DataFrame({"size": [1, 2, None, 4] * 10, "city": ["north", "south"] * 20})
    >>> model = AutoRegressor(max_trials=3).fit(X, [10, 20, 30, 40] * 10)
    >>> model.predict(X[:4]).round()
    array([10., 20., 30., 40.])
    """

    __doc__ = _insert_shared_sections(__doc__)

    def predict_interval(self, X: Any, coverage: float = 0.9) -> Array:
        """Predict conformal prediction intervals, calibrated on the validation residuals.

        Parameters
        ----------
        X : DataFrame, array, sparse matrix, dict, list of dict or path
            The input samples, as for `predict`.
        coverage : float, default=0.9
            The nominal probability that an interval contains the true value, between 0 and 1.

        Returns
        -------
        ndarray of shape (n_samples, 2)
            The lower and upper bounds.

        Raises
        ------
        SettingError
            If `coverage` is out of range, or needs more validation rows than the fit had.
        """
        raw_predictions = self._predict_raw(X)
        return self.model_.to_intervals(raw_predictions, coverage)


def _is_serializable(value: Any) -> bool:
    if isinstance(value, dict):
        return all(map(_is_serializable, value.items()))
    if isinstance(value, list | tuple):
        return all(map(_is_serializable, value))
    return value is None or isinstance(value, str | int | float | np.number)
