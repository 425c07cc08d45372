"""The public functions for subset selection, and the registry of methods."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from foretaste.columns.dataframes import Frame, as_frame
from foretaste.data.task_inference import infer_target
from foretaste.exceptions import DataError, SettingError, suggest_names
from foretaste.objectives import Target, TargetTransformer
from foretaste.subsets.baselines import (
    Bandit,
    GreedyMult,
    GreedySeq,
    InformationGain,
    KMeans,
    MonteCarlo,
)
from foretaste.subsets.gen_dst import GenDST
from foretaste.subsets.matrix import MAX_ELEMENT_COUNT, read_matrix
from foretaste.subsets.measures import Entropy, Measure, resolve_measure
from foretaste.subsets.parameters import Size
from foretaste.subsets.problem import SubsetMethod, SubsetProblem
from foretaste.subsets.stratified import Auto, Stratified
from foretaste.utils.arrays import Array
from foretaste.utils.seeds import resolve_seed

METHODS: dict[str, SubsetMethod] = {
    "auto": Auto(),
    "gen-dst": GenDST(),
    "stratified": Stratified(),
    "monte-carlo": MonteCarlo(),
    "bandit": Bandit(),
    "greedy-seq": GreedySeq(),
    "greedy-mult": GreedyMult(),
    "k-means": KMeans(),
    "ig-random": InformationGain("random"),
    "ig-k-means": InformationGain("k-means"),
}


class Subset(NamedTuple):
    rows: Array  # sorted row indices in X
    columns: Array  # sorted column indices in X; the target is always included
    loss: float  # abs(measure(subset) - measure(dataset)); NaN above MAX_ELEMENT_COUNT


class SubsetConfig(NamedTuple):
    """The options of `find_subset`. The sizes are validated later, against the dataset."""

    method: SubsetMethod
    measure: Measure
    n_rows: Size | None
    n_columns: Size | None

    @classmethod
    def from_options(cls, options: Any) -> SubsetConfig:
        """Parse `options`: a method, or a mapping with some of this class's fields."""
        values = options if isinstance(options, Mapping) else {"method": options}
        if unknown_names := [name for name in values if name not in cls._fields]:
            name = unknown_names[0]
            raise SettingError(
                f"Unknown subset option {name!r}. {suggest_names(name, cls._fields)}"
            )
        method, measure = values.get("method", "auto"), values.get("measure", "entropy")
        sizes = values.get("n_rows"), values.get("n_columns")
        return cls(_resolve_method(method), resolve_measure(measure), *sizes)

    def create_problem(
        self,
        frame: Frame,
        target: Target,
        target_transformer: TargetTransformer,
        rng: np.random.Generator,
    ) -> SubsetProblem:
        return SubsetProblem(
            frame, target, target_transformer, self.n_rows, self.n_columns, self.measure, rng
        )


def find_subset(
    X: Any,
    y: Any,
    n_rows: Size | None = None,
    n_columns: Size | None = None,
    method: str | SubsetMethod = "auto",
    measure: Any = "entropy",
    random_state: Any = 0,
    *,
    regression: bool | None = None,
) -> Subset:
    """Select a subset of rows and columns that represents the whole dataset.

    Parameters
    ----------
    X : data frame, array or sparse matrix of shape (n_samples, n_features)
        The features.
    y : array-like of shape (n_samples,)
        The target.
    n_rows, n_columns : int, float, "sqrt" or "log", optional
        A count, a fraction, or that function of the dataset's size. The default depends on
        `method`.
    method : str or method object, default="auto"
        A key of `METHODS`, or an instance of a method class, such as `GenDST(population=300)`.
    measure : str, Measure or callable, default="entropy"
        The statistic that the subset should preserve: "entropy", "p-norm", "mean-correlation",
        "variation", or a function of an array of shape (n_rows, n_columns + 1), with the target
        last.
    random_state : int, RandomState or None, default=0
        The seed of the method.
    regression : bool, optional
        Whether `y` is a regression target. By default, this is inferred from its values.

    Returns
    -------
    Subset
        A named tuple of the sorted indices `rows` and `columns`, and `loss`: the absolute
        difference between the measures of the subset and of the dataset.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> subset = find_subset(*load_iris(return_X_y=True), n_rows=12, n_columns=2)
    >>> len(subset.rows), subset.columns
    (12, array([2, 3]))
    """
    config = SubsetConfig(_resolve_method(method), resolve_measure(measure), n_rows, n_columns)
    frame = _to_nonempty_frame(X)
    target, target_transformer = infer_target(y, frame.n_rows, regression)
    problem = config.create_problem(
        frame, target, target_transformer, np.random.default_rng(resolve_seed(random_state))
    )
    rows, columns = map(np.sort, config.method.select_indices(problem))
    if frame.n_rows * len(frame.names) > MAX_ELEMENT_COUNT:
        return Subset(rows, columns, np.nan)
    return Subset(rows, columns, float(problem.compute_losses(rows[None], columns[None])[0]))


def dataset_entropy(table: Any) -> float:
    """Compute the mean entropy of the columns of `table`.

    Parameters
    ----------
    table : data frame, array or sparse matrix of shape (n_rows, n_columns)
        Exact values are counted, and missing values count as one value.

    Returns
    -------
    float
        The entropy in bits.

    Examples
    --------
    >>> dataset_entropy([[1, 5], [2, 5], [3, 5], [4, 5]])
    1.0
    """
    measure = Entropy()
    return float(measure(measure.prepare(read_matrix(_to_nonempty_frame(table)))[None])[0])


def _resolve_method(method: Any) -> SubsetMethod:
    if isinstance(method, SubsetMethod) and not isinstance(method, str | type):
        return method
    if not isinstance(method, str) or method not in METHODS:
        raise SettingError(f"Unknown subset method {method!r}. {suggest_names(method, METHODS)}")
    return METHODS[method]


def _to_nonempty_frame(X: Any) -> Frame:
    frame = as_frame(X)
    if not (frame.n_rows and frame.names):
        raise DataError(
            f"The table has shape {(frame.n_rows, len(frame.names))}, but a subset requires at "
            "least one row and one column."
        )
    return frame
