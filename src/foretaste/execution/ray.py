"""Runs trials and independent tasks on an existing Ray cluster."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import islice
from typing import Any

from foretaste.exceptions import FitError, SettingError, import_optional
from foretaste.execution.executors import (
    NO_WORKER_TIMEOUT_SECONDS,
    POLL_SECONDS,
    PoolExecutor,
    TrialFuture,
    WorkerLostError,
)
from foretaste.execution.fold_planning import FoldPlanner
from foretaste.execution.runner import TrialRunner
from foretaste.execution.trial import TrialResult, TrialSpec
from foretaste.learners.base import Learner
from foretaste.utils.budget import Clock

ray = import_optional("ray")

_STRAGGLER_TIMEOUT_SECONDS = 10  # for the other workers, after the first has started


def count_cores_per_node() -> list[int]:
    """Return the CPU count of each live node that has CPUs.

    Connect to a running cluster if necessary, but never start one.
    """
    if not ray.is_initialized():
        try:
            ray.init(address="auto", logging_level="ERROR", log_to_driver=False)
        except ray.exceptions.AuthenticationError as error:  # a subclass of ConnectionError
            raise SettingError(f"Authentication with the Ray cluster failed. {error}") from error
        except ConnectionError as error:
            raise SettingError(
                "executor='ray' cannot connect to a Ray cluster "
                f"({str(error).partition('. ')[0]}). Start one as docs/scale.md describes, set "
                "RAY_ADDRESS, or call ray.init() first."
            ) from error
    core_counts = [int(node["Resources"].get("CPU", 0)) for node in ray.nodes() if node["Alive"]]
    if not any(core_counts):
        raise SettingError("The Ray cluster has no CPU resources. Add a worker node.")
    return [core_count for core_count in core_counts if core_count]


def map_unordered[Result](
    function: Callable[..., Result], argument_tuples: Iterable[tuple[Any, ...]], max_pending: int
) -> Iterator[Result]:
    """Yield `function(*arguments)` for each tuple, in completion order.

    At most `max_pending` Ray tasks run at once. Ray retries a task whose worker dies.
    """
    remote_function, queued, pending = ray.remote(function), iter(argument_tuples), list[Any]()
    while True:
        for arguments in islice(queued, max_pending - len(pending)):
            pending.append(remote_function.remote(*arguments))
        if not pending:
            return
        [finished], pending = ray.wait(pending)
        yield ray.get(finished)


class RayExecutor:
    """Runs trials on one actor per core, and the out-of-core trial on all nodes at once.

    The actors of a node share one copy of the table in its object store.
    """

    def __init__(
        self,
        fold_planner: FoldPlanner,
        learners: Mapping[str, Learner],
        clock: Clock,
        max_cores: int,
    ) -> None:
        self._fold_planner, self._clock, self._max_cores = fold_planner, clock, max_cores
        self._runner_ref = ray.put(TrialRunner(fold_planner, learners, clock))
        self._pool: PoolExecutor
        n_cores = self._start_actors()
        try:
            if not self._pool.wait_for_cores(1, NO_WORKER_TIMEOUT_SECONDS):
                raise FitError(
                    f"No Ray worker started within {NO_WORKER_TIMEOUT_SECONDS} s. Free CPUs on "
                    "the cluster, or use executor='local'."
                )
            # An actor does not start while other jobs hold its core. It joins when they end.
            self._pool.wait_for_cores(n_cores, _STRAGGLER_TIMEOUT_SECONDS)
        except BaseException:
            self._pool.close()
            raise

    @property
    def n_cores(self) -> int:
        return self._pool.n_cores

    @property
    def max_threads(self) -> int:
        return self._pool.max_threads

    def count_free_cores(self) -> int:
        return self._pool.count_free_cores()

    def submit(self, trial: TrialSpec, is_cancelled: Callable[[], bool]) -> TrialFuture:
        """Queue `trial`. No other trial may be pending together with the out-of-core trial."""
        if trial.stage == "stream":
            from foretaste.execution.ray_training import DistributedWorker  # slow to import

            self._pool.close()  # releases the actors' cores for Ray Train
            self._pool, self._has_actors = PoolExecutor(self._clock), False
            self._pool.start_worker(partial(DistributedWorker, self._fold_planner, self._clock), 1)
        elif not self._has_actors:
            self._pool.close()
            self._start_actors()
        return self._pool.submit(trial, is_cancelled)

    def wait(self, pending: Sequence[TrialFuture]) -> TrialFuture:
        return self._pool.wait(pending)

    def close(self) -> None:
        self._pool.close()

    def _start_actors(self) -> int:
        """Create a pool whose actors start in the background, and return their number."""
        self._pool, self._has_actors = PoolExecutor(self._clock), True
        n_cores = min(self._max_cores, sum(count_cores_per_node()))
        for _ in range(n_cores):
            self._pool.start_worker(partial(_RayWorker, self._runner_ref), n_cores=1)
        return n_cores


# The second thread receives `cancel_trial` while the first runs the trial.
@ray.remote(num_cpus=1, max_concurrency=2, scheduling_strategy="SPREAD")
class _TrialActor:
    def __init__(self, runner: TrialRunner) -> None:
        self._runner, self._cancelled_call_id = runner, 0

    def get_node_id(self) -> str:
        return ray.get_runtime_context().get_node_id()

    def run_trial(self, trial: TrialSpec, call_id: int) -> TrialResult:
        return self._runner.run(trial, lambda: self._cancelled_call_id == call_id)

    def cancel_trial(self, call_id: int) -> None:
        self._cancelled_call_id = max(self._cancelled_call_id, call_id)


class _RayWorker:
    def __init__(self, runner_ref: Any) -> None:
        self._actor = _TrialActor.remote(runner_ref)  # type: ignore[attr-defined]
        self._call_id, self._is_closed = 0, False

    def connect(self) -> Hashable:
        return self._get_result(self._actor.get_node_id.remote(), lambda: False)

    def run(
        self,
        trial: TrialSpec,
        is_cancelled: Callable[[], bool],
        count_idle_cores: Callable[[], int],
    ) -> TrialResult:
        self._call_id += 1
        return self._get_result(self._actor.run_trial.remote(trial, self._call_id), is_cancelled)

    def close(self) -> None:
        self._is_closed = True
        ray.kill(self._actor)

    def _get_result(self, result_ref: Any, is_cancelled: Callable[[], bool]) -> Any:
        while not ray.wait([result_ref], timeout=POLL_SECONDS)[0]:
            if self._is_closed:
                raise WorkerLostError("the executor was closed")
            if is_cancelled():
                self._actor.cancel_trial.remote(self._call_id)
        try:
            return ray.get(result_ref)
        except ray.exceptions.RayError as error:  # the runner catches a trial's own exceptions
            raise WorkerLostError(str(error).strip().splitlines()[-1]) from error
