"""The `foretaste environment` command."""

from pathlib import Path
from typing import Annotated

import typer

from foretaste.exceptions import SettingError
from foretaste.substrat.environments import (
    TOOL_REQUIREMENTS,
    check_tool_name,
    create_environment,
    get_interpreter_path,
)


def environment(
    tool: Annotated[str, typer.Argument(metavar="TOOL", help=f"{', '.join(TOOL_REQUIREMENTS)}.")],
    directory: Annotated[
        Path, typer.Argument(metavar="DIRECTORY", file_okay=False, help="The directory to create.")
    ],
) -> None:
    """Create an environment with an AutoML tool, for fit --tool."""
    check_tool_name(tool)
    if (
        directory.exists()
        and any(directory.iterdir())
        and not get_interpreter_path(directory).exists()
    ):
        raise SettingError(
            f"{directory} is not empty and is not a Python environment. Pass a new directory."
        )
    print(create_environment(directory, TOOL_REQUIREMENTS[tool]))
