"""Parsing of `memory_limit`, and detection of container memory limits."""

import pytest

from foretaste import SettingError
from foretaste.utils.memory import get_available_bytes
from tests.helpers.out_of_core import make_lightgbm_estimator


@pytest.mark.parametrize(("limit", "message"), [("large", "such as '4GB'"), ("100MB", "at least")])
def test_invalid_memory_limit_raises_setting_error(table, limit, message):
    with pytest.raises(SettingError, match=message):
        make_lightgbm_estimator(memory_limit=limit).fit(table.X, table.value)


def test_available_bytes_respects_cgroup_limit(tmp_path):
    (tmp_path / "memory.stat").write_text("anon 300\nfile 5000\n")
    (tmp_path / "memory.max").write_text("1000\n")
    assert get_available_bytes(tmp_path) == 700
    (tmp_path / "memory.max").write_text("max\n")
    assert get_available_bytes(tmp_path) > 10**6
