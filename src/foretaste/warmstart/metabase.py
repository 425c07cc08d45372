"""The meta-base: the scores of a set of configurations on a set of tasks."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from itertools import compress
from pathlib import Path
from typing import Any
from zipfile import ZIP_STORED

import numpy as np

from foretaste.embeddings import ENCODER_NAMES, Encoder, build_sample, load_encoder
from foretaste.embeddings.sample import DatasetSample
from foretaste.exceptions import MetaBaseError, SettingError, format_names, suggest_names
from foretaste.learners.search_space import Candidate
from foretaste.serialization.archive import FileFormat
from foretaste.serialization.registry import serializable
from foretaste.utils.arrays import Array
from foretaste.warmstart.performance_model import Measurements
from foretaste.warmstart.score_table import read_score_table
from foretaste.warmstart.strategies import (
    STRATEGIES,
    NearestTasks,
    RegretMatrix,
    Strategy,
    StrategyQuery,
)

_BUNDLED_PATH = Path(__file__).with_name("bundled.metabase")
_FILE_FORMAT = FileFormat(
    "meta-base",
    1,
    MetaBaseError,
    "Pass a file written by `foretaste metabase build`.",
    ZIP_STORED,  # loading time adds to a fit, and the measurements compress poorly
)


@serializable("embedding")
@dataclass(frozen=True, eq=False)
class TaskEmbeddings:
    """Vectors stored with their encoder, so that a new dataset is embedded in the same space."""

    encoder: Encoder
    vectors: Array  # (n_tasks, n_dimensions)


@serializable("metabase")
@dataclass(frozen=True, eq=False, repr=False)
class MetaBase:
    """Scores of configurations on earlier tasks, used to suggest configurations for a new task.

    Create one with `from_scores`, `load` or `bundled`.

    Attributes
    ----------
    tasks : tuple
        The task ids.
    families : tuple
        The family of each task. Tasks from one data source have the same family.
    configs : tuple
        The configuration ids.
    scores : ndarray of shape (n_tasks, n_configs)
        NaN marks a missing score.
    higher_is_better : bool
        The direction of `scores`.
    seconds : ndarray of shape (n_tasks, n_configs) or None
        The training times, if known.

    Examples
    --------
    >>> import pandas as pd
    >>> scores = {"task": [1, 1, 2, 2, 3, 3], "config": list("ababab"), "score": [1, 2, 3, 5, 9, 8]}
    >>> MetaBase.from_scores(pd.DataFrame(scores), higher_is_better=True).suggest(2)
    ['b', 'a']
    """

    tasks: tuple[Any, ...]
    families: tuple[Any, ...]
    configs: tuple[Any, ...]
    scores: Array
    higher_is_better: bool
    seconds: Array | None = None
    embeddings: dict[str, TaskEmbeddings] = field(default_factory=dict)  # by encoder name
    # Only `foretaste metabase build` sets these two fields, which the estimators require.
    candidates: dict[str, Candidate] = field(default_factory=dict)  # by config id
    measurements: Measurements | None = None

    @staticmethod
    @cache
    def bundled() -> MetaBase:
        """Load the meta-base of foretaste's learners on public datasets.

        Returns
        -------
        MetaBase
            The same instance on every call.
        """
        return MetaBase.load(_BUNDLED_PATH)

    @classmethod
    def from_scores(cls, frame: Any, higher_is_better: bool) -> MetaBase:
        """Create a meta-base from a table of scores.

        Parameters
        ----------
        frame : DataFrame
            One row per task and configuration, with the columns "task", "config" and "score", and
            optionally "seconds" and "family". A missing score counts as the worst of its task.
        higher_is_better : bool
            The direction of the scores.

        Returns
        -------
        MetaBase
        """
        if not isinstance(higher_is_better, bool | np.bool_):
            raise SettingError(f"higher_is_better must be True or False, not {higher_is_better!r}.")
        tasks, families, configs, scores, seconds = read_score_table(frame)
        return cls(tasks, families, configs, scores, bool(higher_is_better), seconds)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> MetaBase:
        """Read a meta-base from a file.

        Parameters
        ----------
        path : str or path-like
            A file written by `save` or by `foretaste metabase build`.

        Returns
        -------
        MetaBase
        """
        return _FILE_FORMAT.read(path, cls)

    @classmethod
    def of(cls, source: MetaBase | str | os.PathLike[str] | None) -> MetaBase:
        """Resolve the value of a `metabase` parameter.

        Parameters
        ----------
        source : MetaBase, str, path-like or None
            An instance, a file to load, or None for the bundled meta-base.

        Returns
        -------
        MetaBase
        """
        if source is None:
            return cls.bundled()
        return source if isinstance(source, MetaBase) else cls.load(source)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the meta-base to a file.

        Parameters
        ----------
        path : str or path-like
            The file to create or replace.
        """
        _FILE_FORMAT.write(self, path)

    def __repr__(self) -> str:
        return f"<MetaBase of {len(self.tasks)} tasks and {len(self.configs)} configs>"

    def without(self, families: Iterable[Any] | str) -> MetaBase:
        """Exclude families of tasks, to evaluate on them without data leakage.

        Parameters
        ----------
        families : str or iterable
            The families to exclude. A task id excludes the whole family of that task.

        Returns
        -------
        MetaBase
            A copy without those tasks, and without any encoder that was trained on one of them.
        """
        excluded_families = {families} if isinstance(families, str) else set(families)
        family_by_task = dict(zip(self.tasks, self.families, strict=True))
        excluded_tasks = (excluded_families - set(self.families)) & family_by_task.keys()
        excluded_families |= {family_by_task[task] for task in excluded_tasks}
        is_kept = np.array([family not in excluded_families for family in self.families])
        if not is_kept.any():
            raise MetaBaseError(
                f"Excluding the families {format_names(dict.fromkeys(self.families))} leaves no "
                "task in the meta-base. Keep at least one family."
            )
        return replace(
            self,
            tasks=tuple(compress(self.tasks, is_kept)),
            families=tuple(compress(self.families, is_kept)),
            scores=self.scores[is_kept],
            seconds=None if self.seconds is None else self.seconds[is_kept],
            embeddings={
                name: TaskEmbeddings(embeddings.encoder, embeddings.vectors[is_kept])
                for name, embeddings in self.embeddings.items()
                if excluded_families.isdisjoint(embeddings.encoder.families)
            },
            measurements=self.measurements and self.measurements.take(is_kept),
        )

    def with_tables(
        self, tables: Mapping[Any, tuple[Any, Any]], encoders: Sequence[Any] = ENCODER_NAMES
    ) -> MetaBase:
        """Embed the dataset of each task, for the strategies that search for the nearest tasks.

        Parameters
        ----------
        tables : mapping
            `(X, y)` by task id, for every task.
        encoders : sequence of str or path-like, default=all bundled encoders
            Encoder names, or files written by `foretaste metabase train`.

        Returns
        -------
        MetaBase
            A copy with the embeddings added.
        """
        if missing_tasks := [task for task in self.tasks if task not in tables]:
            raise MetaBaseError(
                f"tables has no entry for task {format_names(missing_tasks)}. "
                "Pass (X, y) for every task."
            )
        samples = [build_sample(*tables[task]) for task in self.tasks]
        return self.with_samples(samples, map(load_encoder, encoders))

    def with_samples(
        self, samples: Sequence[DatasetSample], encoders: Iterable[Encoder]
    ) -> MetaBase:
        embeddings = {
            encoder.name: TaskEmbeddings(encoder, np.array([*map(encoder, samples)]))
            for encoder in encoders
        }
        return replace(self, embeddings=self.embeddings | embeddings)

    def suggest(
        self,
        n: int,
        X: Any = None,
        y: Any = None,
        strategy: str | Strategy = "auto",
        observed: Mapping[Any, float] | None = None,
        random_state: int | None = 0,
    ) -> list[Any]:
        """Suggest the configurations to evaluate next on a new task.

        Parameters
        ----------
        n : int
            The maximum number of suggestions.
        X : DataFrame, array-like or sparse matrix of shape (n_rows, n_columns), optional
            The features of the new task. The encoder strategies require `X` and `y`, and "auto"
            uses them if they are passed.
        y : array-like of shape (n_rows,), optional
            The target of the new task.
        strategy : str or Wins, default="auto"
            "auto", "adaptive", "greedy", "wins", "mean", "random-neighbours", "random", "none", or
            an encoder: "liltab", "dataset2vec", "statistics" or "transfer".
        observed : mapping, optional
            The scores on the new task so far, by configuration id, with NaN for a failed run.
            These configurations are not suggested again.
        random_state : int or None, default=0
            The seed of "random" and "random-neighbours".

        Returns
        -------
        list
            Configuration ids, in descending order of priority.
        """
        if isinstance(n, bool) or not isinstance(n, int | np.integer) or n < 0:
            raise SettingError(f"n must be a non-negative integer, not {n!r}.")
        if (X is None) != (y is None):
            raise SettingError("Pass both X and y, or neither.")
        losses = self._to_losses_by_index(observed or {})
        query = StrategyQuery(
            losses,
            lambda: self._compute_similarity_weights(X, y),
            lambda encoder_name: self._compute_distances(encoder_name, X, y),
            random_state,
        )
        selected_indices: list[int] = []
        ranking = iter(_resolve_strategy(strategy)(self.regret_matrix, query))
        while len(selected_indices) < n and (index := next(ranking, None)) is not None:
            if index not in losses and index not in selected_indices:
                selected_indices.append(index)
        return [self.configs[index] for index in selected_indices]

    @cached_property
    def regret_matrix(self) -> RegretMatrix:
        losses = -self.scores if self.higher_is_better else self.scores
        return RegretMatrix.from_losses(losses, self.seconds)

    def _to_losses_by_index(self, observed: Mapping[Any, float]) -> dict[int, float]:
        if unknown_ids := [config_id for config_id in observed if config_id not in self.configs]:
            raise SettingError(
                f"observed has the unknown id {format_names(unknown_ids)}. "
                "Use the ids in `configs`."
            )
        try:
            scores = np.array(list(observed.values()), dtype=np.float64)
        except (TypeError, ValueError) as error:
            raise SettingError(f"observed must map config ids to numbers: {error}.") from error
        losses = -scores if self.higher_is_better else scores
        return dict(zip(map(self.configs.index, observed), losses.tolist(), strict=True))

    def _compute_similarity_weights(self, X: Any, y: Any) -> Array:
        if X is None or self.measurements is None:
            return np.ones(len(self.tasks))
        return self.measurements.compute_similarity_weights(build_sample(X, y).meta_features)

    def _compute_distances(self, encoder_name: str, X: Any, y: Any) -> Array:
        if X is None:
            raise SettingError(f"strategy={encoder_name!r} compares datasets. Pass X and y.")
        if encoder_name not in self.embeddings:
            raise MetaBaseError(
                f"The meta-base has no {encoder_name!r} embeddings: it was created without "
                "datasets, or that encoder was trained on an excluded family. "
                "Add them with `with_tables`."
            )
        embeddings = self.embeddings[encoder_name]
        return np.linalg.norm(embeddings.vectors - embeddings.encoder(build_sample(X, y)), axis=1)


def _resolve_strategy(strategy: str | Strategy) -> Strategy:
    if callable(strategy):
        return strategy
    strategies = STRATEGIES | {name: NearestTasks(name) for name in ENCODER_NAMES}
    if strategy not in strategies:
        raise SettingError(f"Unknown strategy {strategy!r}. {suggest_names(strategy, strategies)}")
    return strategies[strategy]
