import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]


def uv(*args):
    subprocess.run([sys.executable, "-m", "uv", "--quiet", "--system-certs", *args], check=True)


def build_wheel(folder):
    uv("build", "--wheel", "--out-dir", folder / "dist", ROOT)
    return next((folder / "dist").glob("*.whl"))


def install(package, venv, python):
    """Make `venv`, with nothing in it but `package` and its dependencies."""
    subprocess.run([python, "-m", "venv", "--without-pip", venv], check=True)
    options = ["--python", venv / "bin/python", "--constraint", ROOT / "constraints.txt"]
    uv("pip", "install", *options, "--link-mode=copy", package)
    return venv
