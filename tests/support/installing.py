import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]


def build_wheel(folder):
    build = [sys.executable, "-m", "uv", "--quiet", "--system-certs", "build", "--wheel"]
    subprocess.run([*build, "--out-dir", folder / "dist", ROOT], check=True)
    return next((folder / "dist").glob("*.whl"))
