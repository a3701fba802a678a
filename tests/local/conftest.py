import os
import sys
from pathlib import Path

import pytest


@pytest.fixture(autouse=True)
def workplace(tmp_path, monkeypatch):
    """An empty directory to run in, with this environment's programs first on PATH."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
