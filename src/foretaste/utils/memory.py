"""The memory budget of a fit, and estimates of memory use per row."""

import math
import re
from contextlib import suppress
from numbers import Real
from pathlib import Path

import psutil

from foretaste.exceptions import SettingError

_SIZE_PATTERN = re.compile(r"\s*(\d+\.?\d*)\s*([KMGT])(I?)B?\s*")
# The fixed overhead of a search, and the minimum resident size of the imported libraries.
_SEARCH_OVERHEAD_BYTES, _MIN_RESIDENT_BYTES = 200_000_000, 300_000_000
_MIN_DATA_BYTES = 50_000_000
_CGROUP_FILES = (  # (limit file, statistics file, usage key), for cgroup v2 and v1
    ("memory.max", "memory.stat", "anon"),
    ("memory/memory.limit_in_bytes", "memory/memory.stat", "total_rss"),
)


def parse_memory_limit(limit: object) -> int | None:
    """
    >>> parse_memory_limit("1.5 GB"), parse_memory_limit("512mib"), parse_memory_limit(2e9)
    (1500000000, 536870912, 2000000000)
    """
    if limit is None:
        return None
    if isinstance(limit, str) and (match := _SIZE_PATTERN.fullmatch(limit.upper())):
        return int(float(match[1]) * (1024 if match[3] else 1000) ** (1 + "KMGT".index(match[2])))
    if isinstance(limit, Real) and 0 < float(limit) < math.inf:
        return int(float(limit))
    raise SettingError(f"memory_limit must be a size such as '4GB', or None, not {limit!r}.")


def get_data_memory_budget(limit: int | None) -> int:
    """Return the bytes available for data under `limit`, or under free memory if it is None.

    The result is rounded coarsely, so that repeated fits usually get the same budget.
    """
    if limit is None:
        data_bytes = max(0.8 * get_available_bytes() - _SEARCH_OVERHEAD_BYTES, _MIN_DATA_BYTES)
        return int(2 ** (math.floor(2 * math.log2(data_bytes)) / 2))
    resident_bytes = max(
        math.ceil(psutil.Process().memory_info().rss / 1e8) * 10**8, _MIN_RESIDENT_BYTES
    )
    if (min_limit := resident_bytes + _SEARCH_OVERHEAD_BYTES + _MIN_DATA_BYTES) > limit:
        raise SettingError(
            f"memory_limit of {limit / 1e6:,.0f} MB is too low, because it includes the memory "
            f"that this process already uses. Set it to at least {min_limit / 1e6:,.0f} MB."
        )
    return limit - resident_bytes - _SEARCH_OVERHEAD_BYTES


def get_available_bytes(cgroup: Path = Path("/sys/fs/cgroup")) -> int:
    """Return the available memory: the lower of the host's and the container's (cgroup)."""
    available = [psutil.virtual_memory().available]
    for limit_file, statistics_file, usage_key in _CGROUP_FILES:
        with suppress(OSError, ValueError, KeyError):  # there is no such limit
            counts = dict(map(str.split, (cgroup / statistics_file).read_text().splitlines()))
            available.append(int((cgroup / limit_file).read_text()) - int(counts[usage_key]))
    return min(available)


def estimate_search_bytes_per_row(n_elements: float, n_outputs: int = 1) -> float:
    """Estimate a row's bytes in the encoded matrix, fold data, split indices and predictions."""
    return 120 + 30 * n_elements + 45 * n_outputs


def estimate_binned_bytes_per_row(n_elements: float, n_outputs: int) -> float:
    """Estimate the bytes that LightGBM allocates per row during training."""
    return 75 + 2.2 * n_elements + 45 * n_outputs


def count_concurrent_trials(memory_budget: int, trial_bytes: float) -> int:
    """Return how many trials fit in `memory_budget`, which excludes the first one's overhead."""
    return 1 + max(int((memory_budget - trial_bytes) / (trial_bytes + _SEARCH_OVERHEAD_BYTES)), 0)
