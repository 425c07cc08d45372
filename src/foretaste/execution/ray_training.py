"""Runs the out-of-core trial as data-parallel LightGBM training, with Ray Data and Ray Train.

Every node runs the same trial on its shard of the rows. All nodes build the same trees and evaluate
the same validation rows, so early stopping ends them at the same checkpoint.
"""

import tempfile
import time
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl
import ray.data
import ray.train
from ray.train.collective import broadcast_from_rank_zero
from ray.train.lightgbm import LightGBMTrainer, get_network_params
from ray.util.queue import Queue

from foretaste.execution.executors import call_cancellable
from foretaste.execution.fold_planning import FoldPlanner
from foretaste.execution.ray import count_cores_per_node
from foretaste.execution.runner import TrialRunner
from foretaste.execution.trial import TrialResult, TrialSpec
from foretaste.io.reservoir_sampling import UnsampledRows
from foretaste.learners.base import Checkpoint, FitContext
from foretaste.learners.lightgbm import LightGBMLearner
from foretaste.learners.lightgbm_datasets import lease_binned_datasets
from foretaste.objectives import Target
from foretaste.preprocessing.pipeline import FoldData
from foretaste.utils.arrays import Array
from foretaste.utils.budget import Clock, Deadline, SimulatedClock, TrialTimeoutError, WallClock

_BATCH_ROWS, _MAX_FAILURES = 100_000, 2
_SHUTDOWN_SECONDS = 5  # reserved to return the model and stop the workers


class _DistributedLightGBMLearner(LightGBMLearner):
    def __init__(self, deadline: Deadline) -> None:
        super().__init__()
        self._deadline = deadline

    def compute_offsets(self, target: Target, params: Any) -> tuple[Array, float | None]:
        return broadcast_from_rank_zero(super().compute_offsets(target, params))

    def train(self, context: FitContext) -> Iterator[Checkpoint]:
        params = {**context.params, **get_network_params(), "tree_learner": "data"}
        fold_data = _downweight_replicated_rows(context.fold_data, params["num_machines"])
        for checkpoint in super().train(replace(context, fold_data=fold_data, params=params)):
            yield checkpoint
            is_expired = self._deadline.get_remaining_seconds() < checkpoint.serialization_seconds
            # Rank 0 decides for all nodes, because one that stopped alone would block the others.
            if broadcast_from_rank_zero(is_expired):
                raise TrialTimeoutError


def _downweight_replicated_rows(fold_data: FoldData, n_nodes: int) -> FoldData:
    """Divide the in-memory sample's weights by `n_nodes`, as every node has it for binning."""
    weights = fold_data.target.weights.copy()
    weights[: fold_data.X.shape[0]] /= n_nodes
    with lease_binned_datasets(fold_data) as (train_dataset, _):  # built during streaming
        train_dataset.set_weight(weights)
    return replace(fold_data, target=replace(fold_data.target, weights=weights))


@dataclass(frozen=True)
class _Shard:
    """Replaces `UnsampledRows` on a node, with that node's shard of the Ray dataset."""

    data_iterator: Any

    def iterate_batches(self, n_rows: int, rng: np.random.Generator) -> Iterator[pl.DataFrame]:
        batches = self.data_iterator.iter_batches(batch_size=_BATCH_ROWS, batch_format="pyarrow")
        return map(pl.DataFrame, batches)


@dataclass(frozen=True)
class DistributedWorker:
    """A `Worker` that trains the out-of-core trial with one Ray Train worker per node."""

    fold_planner: FoldPlanner
    clock: Clock

    def connect(self) -> Hashable:
        return "cluster"

    def run(
        self,
        trial: TrialSpec,
        is_cancelled: Callable[[], bool],
        count_idle_cores: Callable[[], int],
    ) -> TrialResult:
        wall_clock, stop_queue = WallClock(), Queue()
        try:
            result = call_cancellable(
                lambda: self._train_on_nodes(trial, stop_queue),
                lambda: is_cancelled() and stop_queue.empty(),
                lambda: stop_queue.put(True),
            )
        except Exception as error:  # the model of the in-memory sample remains
            result = TrialResult.from_error(trial, error)
        return replace(result, wall_seconds=wall_clock.get_elapsed_seconds())

    def close(self) -> None:
        pass

    def _train_on_nodes(self, trial: TrialSpec, stop_queue: Queue) -> TrialResult:
        planner, core_counts = self.fold_planner, count_cores_per_node()
        source: Any = planner.out_of_core_source
        n_nodes, cores_per_worker = len(core_counts), min(core_counts)
        n_sampled_rows = len(planner.split.folds[0].train)
        n_shard_rows = (trial.n_rows - n_sampled_rows) // n_nodes
        node_trial = replace(
            trial,
            n_rows=n_sampled_rows + n_shard_rows,
            params={**trial.params, "log_link": False},
            timeout_seconds=np.inf,
            n_threads=cores_per_worker,
        )
        # Ray pickles the closure of `train_shard`, so that must not refer to the table.
        planner_ref, result_queue, clock = ray.put(planner), Queue(), self.clock
        end_time = time.time() + trial.timeout_seconds - _SHUTDOWN_SECONDS
        if isinstance(clock, SimulatedClock):
            end_time = np.inf

        def train_shard() -> None:
            node_planner = ray.get(planner_ref)
            shard = _Shard(ray.train.get_dataset_shard("rows"))
            node_planner.out_of_core_source = replace(
                node_planner.out_of_core_source, unsampled=shard
            )
            deadline = Deadline(WallClock(), end_time - time.time(), lambda: not stop_queue.empty())
            learners = {trial.candidate.learner: _DistributedLightGBMLearner(deadline)}
            result = TrialRunner(node_planner, learners, clock).run(node_trial)
            if result.error:  # raised, so that Ray Train stops the other nodes and retries
                raise RuntimeError(result.traceback)
            if ray.train.get_context().get_world_rank() == 0:
                result_queue.put(result)

        dataset = _create_ray_dataset(source.unsampled, n_shard_rows * n_nodes, planner.seed)
        with tempfile.TemporaryDirectory() as storage_directory:
            LightGBMTrainer(
                train_shard,
                scaling_config=ray.train.ScalingConfig(
                    num_workers=n_nodes,
                    resources_per_worker={"CPU": cores_per_worker},
                    placement_strategy="SPREAD",
                ),
                run_config=ray.train.RunConfig(
                    storage_path=storage_directory,
                    failure_config=ray.train.FailureConfig(_MAX_FAILURES),
                ),
                datasets={"rows": dataset},
            ).fit()
        return replace(result_queue.get_nowait(), trial=replace(trial, params=node_trial.params))


def _create_ray_dataset(unsampled: UnsampledRows, n_rows: int, seed: int) -> Any:
    """Create a Ray dataset of `n_rows` random rows of `unsampled`, with one read task per file."""
    partitions = unsampled.split_by_file(n_rows)

    def read_partitions(index_batch: dict[str, Array]) -> Iterator[Any]:
        for index in index_batch["item"].tolist():
            partition, n_partition_rows = partitions[index]
            rng = np.random.default_rng([seed, index])
            for batch in partition.iterate_batches(n_partition_rows, rng):
                yield batch.to_arrow(compat_level=pl.CompatLevel.oldest())

    indices = ray.data.from_items([*range(len(partitions))], override_num_blocks=len(partitions))
    # num_cpus=0, because the training workers reserve every core.
    return indices.map_batches(read_partitions, batch_size=None, num_cpus=0)
