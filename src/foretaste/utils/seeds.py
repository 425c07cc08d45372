"""Conversion of `random_state` to an integer seed."""

from typing import Any

from sklearn.utils import check_random_state

from foretaste.exceptions import SettingError


def resolve_seed(random_state: Any) -> int:
    try:
        generator = check_random_state(random_state)
    except ValueError as error:
        raise SettingError(
            f"random_state must be an integer, a RandomState or None. {error}"
        ) from error
    return int(generator.randint(2**30))
