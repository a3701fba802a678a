"""Oarlock as a user gets it: built from this tree and installed, with no checkout in sight."""

import subprocess
from pathlib import Path

from testbed.environments import environment, uv

ROOT = Path(__file__).resolve().parents[1]


def build_wheel(folder: Path) -> Path:
    uv("build", "--wheel", "--out-dir", folder / "dist", ROOT)
    return next((folder / "dist").glob("*.whl"))


def install(package: str | Path, venv: Path, python: str | Path, *more: str) -> Path:
    """Make `venv`, with nothing in it but `package` and its dependencies. `more` is for uv."""
    subprocess.run([python, "-m", "venv", "--without-pip", venv], check=True)
    options = "--python", venv / "bin/python", "--constraint", ROOT / "constraints.txt"
    uv("pip", "install", *options, *more, package)
    return venv


def as_in_the_image(folder: Path) -> Path:
    """Return a venv in `folder` like the one that the Dockerfile makes."""
    python = environment("python") / "bin/python"
    options = "--link-mode=copy", "--compile-bytecode"
    return install(build_wheel(folder), folder / "oarlock", python, *options)
