"""Each training framework in a prefix of its own, as their dependencies do not agree."""

import subprocess
import sys
import sysconfig
import tarfile
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

from testbed.cache import conda_prefix, installed


def environment(name: str) -> Path:
    """Return the framework's prefix, whose `bin` belongs first on PATH; install it if missing."""
    return ENVIRONMENTS[name](name)


def uv(*args: str | Path) -> None:
    subprocess.run([sys.executable, "-m", "uv", "--quiet", "--system-certs", *args], check=True)


def _make_venv(prefix: Path) -> None:
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", prefix], check=True)


def _from_pypi(name: str, pins: tuple[str, ...]) -> Path:
    def install(prefix: Path) -> None:
        _make_venv(prefix)
        # Pods see the prefix read-only, and would compile every module at every start.
        uv("pip", "install", "--compile-bytecode", "--python", prefix / "bin/python", *pins)

    return installed(name, pins, install)


def _beside_pytorch(name: str, pins: tuple[str, ...]) -> Path:
    """With the torch that is installed here, since the index's own brings several GB of CUDA."""
    ours = sysconfig.get_path("purelib")

    def install(prefix: Path) -> None:
        _make_venv(prefix)
        python, excluded = prefix / "bin/python", prefix / "excluded.txt"
        excluded.write_text("torch\nnumpy\n")
        options = "--compile-bytecode", "--python", python, "--excludes", excluded
        uv("pip", "install", *options, *pins)
        (next(prefix.glob("lib/*/site-packages")) / "pytorch.pth").write_text(f"{ours}\n")
        # torchrun starts trainers with its own interpreter, which must be this one.
        torchrun = prefix / "bin/torchrun"
        torchrun.write_text(f"#!{python}\nfrom torch.distributed.run import main\nmain()\n")
        torchrun.chmod(0o755)

    return installed(name, [*pins, ours], install)


def _open_mpi(name: str, version: str) -> Path:
    return conda_prefix(name, "python 3.11.*", f"openmpi =={version}", "mpi4py ==4.1.2")


def _byteps_launcher(name: str, pin: str) -> Path:
    """Only `bpslaunch`, out of the source release: the training core needs CUDA and NCCL."""

    def install(prefix: Path) -> None:
        _make_venv(prefix)
        with tempfile.TemporaryDirectory() as downloads:
            pip = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps"]
            subprocess.run([*pip, "--dest", downloads, pin], check=True)
            with tarfile.open(next(Path(downloads).iterdir())) as release:
                member = next(m for m in release if m.name.endswith("/launcher/launch.py"))
                script = release.extractfile(member)
                assert script
                launcher = prefix / "bin/bpslaunch"
                launcher.write_bytes(f"#!{prefix}/bin/python\n".encode() + script.read())
                launcher.chmod(0o755)

    return installed(name, [pin], install)


ENVIRONMENTS: dict[str, Callable[[str], Path]] = {
    # An optimised build of the Dockerfile's version, small enough to copy into an image.
    "python": lambda name: conda_prefix(name, "python 3.13.*", "python-gil"),
    # PyTorch is installed beside the package itself, by the Makefile.
    "pytorch": lambda _: Path(sys.prefix),
    # The oldest Python and PyTorch that the agent serves, and the newest Python.
    "oldest": lambda name: conda_prefix(
        name, "python 3.8.*", "pytorch 2.4.* cpu_generic*", "gevent", "exceptiongroup"
    ),
    "newest": lambda name: conda_prefix(
        name, "python 3.14.*", "python-gil", "pytorch * cpu_generic*", "gevent"
    ),
    "gevent": partial(_beside_pytorch, pins=("gevent==26.9.0",)),
    "deepspeed": partial(_beside_pytorch, pins=("deepspeed==0.20.4",)),
    # Hugging Face's Trainer, accelerate and Lightning.
    "huggingface": partial(
        _beside_pytorch, pins=("transformers==5.27.1", "accelerate==1.16.0", "lightning==2.6.6")
    ),
    # It does not import with a later OpenTelemetry.
    "torchft": partial(_beside_pytorch, pins=("torchft==0.2.0", "opentelemetry-sdk==1.39.0")),
    # Trainer's SDK, whose package `kubeflow` would replace that of the older SDK.
    "kubeflow": partial(_from_pypi, pins=("kubeflow==0.5.0",)),
    "tensorflow": partial(_from_pypi, pins=("tensorflow-cpu==2.22.0",)),
    "jax": partial(_from_pypi, pins=("jax==0.10.2",)),
    "xgboost": partial(_from_pypi, pins=("xgboost-cpu==3.2.0",)),
    "paddle": partial(_from_pypi, pins=("paddlepaddle==3.3.1", "setuptools==84.2.1")),
    # MXNet imports `numpy.bool`, which NumPy 1.24 removed.
    "mxnet": partial(_from_pypi, pins=("mxnet==1.9.1", "numpy==1.23.5")),
    "openmpi4": partial(_open_mpi, version="4.1.6"),
    "openmpi5": partial(_open_mpi, version="5.0.11"),
    "mpich": lambda name: conda_prefix(name, "python 3.12.*", "mpich ==5.0.2", "mpi4py ==4.1.2"),
    "openssh": lambda name: conda_prefix(name, "python 3.11.*", "openssh 10.*"),
    "byteps": partial(_byteps_launcher, pin="byteps==0.2.5.post15"),
}
