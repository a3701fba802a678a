"""Debian's Chromium, driven by Playwright, and the dashboard for it to open."""

import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from playwright.sync_api import Browser, sync_playwright

from testbed.node import install_debian_packages


@contextmanager
def chromium() -> Iterator[Browser]:
    """The one on PATH. Installing it, if there is none, needs root."""
    if not shutil.which("chromium"):
        install_debian_packages("chromium", "fonts-dejavu-core")
    flags = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)


@contextmanager
def dashboard(*flags: str, **options: Any) -> Iterator[tuple[str, subprocess.Popen[str]]]:
    """`oarlock dashboard` on a free port: its address, with the token, and its process."""
    argv = [sys.executable, "-m", "oarlock", "dashboard", "--no-browser", "--port=0", *flags]
    with subprocess.Popen(argv, stdout=subprocess.PIPE, text=True, **options) as process:
        try:
            assert process.stdout
            yield process.stdout.readline().strip(), process
        finally:
            process.kill()
