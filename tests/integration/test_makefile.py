"""The Makefile's selection of the interpreter for `.venv`, tested with `make --dry-run`."""

import shutil
import subprocess
import sys
import sysconfig

import pytest

pytestmark = pytest.mark.skipif(
    sys.platform == "win32" or not shutil.which("make"), reason="needs make and a POSIX shell"
)
VERSION = sysconfig.get_python_version()


def write_interpreter(path, command=sys.executable):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f'#!/bin/sh\nexec "{command}" "$@"\n')
    path.chmod(0o755)


@pytest.fixture
def get_recipe(request, tmp_path):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/cat").symlink_to(shutil.which("cat"))

    def run_make(version=VERSION):
        (tmp_path / ".python-version").write_text(f"{version}\n")
        makefile = request.config.rootpath / "Makefile"
        command = [shutil.which("make"), "--dry-run", "--file", makefile, ".venv/pyvenv.cfg"]
        environment = {"PATH": str(tmp_path / "bin")}
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True)

    return run_make


def test_failing_shim_is_skipped(get_recipe, tmp_path):
    write_interpreter(tmp_path / f"bin/python{VERSION}", shutil.which("false"))
    write_interpreter(tmp_path / "bin/python3")
    assert get_recipe() == "python3 -m venv --clear .venv\n"


def test_missing_version_is_downloaded(get_recipe, tmp_path):
    write_interpreter(tmp_path / "bin/python3")
    assert "uv venv --quiet --clear --seed --python 3.99 .venv" in get_recipe("3.99")


def test_venv_is_replaced_only_on_version_mismatch(get_recipe, tmp_path):
    pytest.importorskip("pip")
    write_interpreter(tmp_path / ".venv/bin/python")
    (tmp_path / ".venv/pyvenv.cfg").touch()
    assert "--clear" not in get_recipe()
    assert "--clear" in get_recipe("3.99")
