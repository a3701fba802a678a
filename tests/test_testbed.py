from testbed import cache
from testbed.node import install_debian_packages


def test_apt_prints_nothing_where_a_shell_evaluates_it(tmp_path, monkeypatch, capfd):
    """Stand-ins make this a machine that lacks the package, and need no root."""
    for name, script in {"dpkg": "exit 1", "apt-get": 'echo "apt-get $1"'}.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(cache, "CACHE", tmp_path)
    install_debian_packages("runc")
    assert capfd.readouterr() == ("", "apt-get update\napt-get install\n")
