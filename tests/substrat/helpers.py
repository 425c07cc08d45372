"""Helpers for the tests that run FLAML in a worker process."""

import psutil

from tests.helpers.processes import filter_running_processes

# The search ends after three trials, so results do not depend on time_budget.
FAST_PARAMS = {
    "tool_options": {"max_iter": 3, "estimator_list": ["lgbm"]},
    "time_budget": 600,
    "n_jobs": 1,
}


def find_worker_processes(parent_pid=None):
    children = filter_running_processes(psutil.Process(parent_pid).children())
    return [child for child in children if "worker" in child.cmdline()]
