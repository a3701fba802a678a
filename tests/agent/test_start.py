"""The script that a container runs, in an image whose Python is too old for the agent."""

import ast
import subprocess
import sys
from pathlib import Path

from oarlock import agent

FOLDER = Path(agent.__file__).parent
# Python 3.7 has no typing.Literal, Final or TypedDict.
AS_PYTHON_3_7 = """
import runpy, sys, typing
sys.hexversion = 0x030700F0
del typing.Literal, typing.Final, typing.TypedDict
runpy.run_path(sys.argv[1], run_name="__main__")
"""


def test_a_python_that_is_too_old_says_so():
    command = [sys.executable, "-I", "-S", "-c", AS_PYTHON_3_7, FOLDER / "start.py"]

    ended = subprocess.run(command, capture_output=True, text=True)

    assert (ended.returncode, ended.stderr.strip()) == (1, agent.UNFIT)


def test_a_python_that_lacks_a_module_says_so():
    script = "import runpy, sys; sys.modules['json'] = None\n"
    script += "runpy.run_path(sys.argv[1], run_name='__main__')"
    command = [sys.executable, "-I", "-S", "-c", script, FOLDER / "start.py"]

    ended = subprocess.run(command, capture_output=True, text=True)

    assert ended.stderr.startswith(agent.UNFIT) and "json" in ended.stderr


def test_what_it_loads_until_then_needs_nothing_of_a_later_python():
    for name in ("start.py", "__init__.py"):
        tree = ast.parse((FOLDER / name).read_text("ascii"), feature_version=(3, 4))
        assert not any(isinstance(node, ast.ImportFrom) for node in ast.walk(tree))
