"""Creation and lookup of the tools' virtual environments.

Each tool needs a separate one, because their version constraints conflict.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any, NamedTuple

from foretaste.exceptions import SettingError, ToolError, import_optional, suggest_names

_XGBOOST_PACKAGE = "xgboost" if sys.platform == "darwin" else "xgboost-cpu"


class Requirements(NamedTuple):
    packages: tuple[str, ...]
    python: str = ">=3.11,<3.14"  # AutoGluon and TPOT do not support Python 3.14


TOOL_REQUIREMENTS = {
    "flaml": Requirements(
        ("flaml>=2.8", "scikit-learn", "pandas", "lightgbm", _XGBOOST_PACKAGE, "catboost")
    ),
    "autogluon": Requirements(("autogluon.tabular[lightgbm,catboost,xgboost]>=1.6",)),
    "tpot": Requirements(("tpot>=1.1", "scikit-learn<1.10", "setuptools<81")),
    "h2o": Requirements(("h2o>=3.46", "pandas")),
    "auto-sklearn": Requirements(
        (
            *("auto-sklearn==0.15.0", "numpy<1.24", "pandas<2", "scipy<1.11", "setuptools<70"),
            *("dask<2023.4", "distributed<2023.4"),
        ),
        python="3.9",
    ),
}


def check_tool_name(tool: object) -> None:
    if not isinstance(tool, str) or tool not in TOOL_REQUIREMENTS:
        raise SettingError(f"Unknown tool {tool!r}. {suggest_names(tool, TOOL_REQUIREMENTS)}")


def get_interpreter_path(directory: Path) -> Path:
    return directory / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python")


def create_environment(directory: Path, requirements: Requirements) -> Path:
    """Create the environment if necessary, install `requirements`, and return its interpreter."""
    uv_command = [import_optional("uv", extra="tools").find_uv_bin(), "--quiet"]
    python = get_interpreter_path(directory)
    commands = (
        [] if python.exists() else [["venv", "--python", requirements.python, str(directory)]]
    )
    # Without bytecode, importing a tool takes several times as much of the time budget.
    commands.append(
        ["pip", "install", "--compile-bytecode", f"--python={python}", *requirements.packages]
    )
    for command in commands:
        if subprocess.run([*uv_command, *command], check=False).returncode:
            raise ToolError(
                f"`uv {command[0]}` failed for the environment {directory}. See its output above."
            )
    return python


def find_python(python: Any) -> str | None:
    """Return the absolute path of `python`, which is an interpreter or its environment."""
    if python is None:
        return None
    if isinstance(python, str | os.PathLike):
        path = Path(python).expanduser()
        if executable := shutil.which(get_interpreter_path(path) if path.is_dir() else path):
            # Resolving the symbolic link would select the base interpreter.
            return str(Path(executable).absolute())
    raise SettingError(
        f"python={python!r} is neither a Python interpreter nor a virtual environment's directory."
    )
