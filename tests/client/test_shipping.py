"""Which files of a folder are shipped."""

import base64
import io
import os
import random
import subprocess
import tarfile

import pytest

from oarlock.client.source.shipping import prepare
from oarlock.client.source.tarball import MAX_UNPACKED_BYTES, MIB, Unshippable
from tests.support.project import wheel, write


def opened(shipment):
    parts = (v for s in shipment.secrets for key, v in s["data"].items() if key != "setup.sh")
    return tarfile.open(fileobj=io.BytesIO(b"".join(map(base64.b64decode, parts))))


def shipped(code, requirements=None):
    return set(opened(prepare(code, requirements)).getnames())


def test_gitignore_is_honoured_above_and_below_the_folder(tmp_path):
    rules = {".gitignore": "*.log\n/app/out/\n\\\n", ".git/info/exclude": "notes*"}
    rules["app/sub/.gitignore"] = "!keep.log\n/local.py\n.gitignore"
    kept = ("a.py", "local.py", "sub/keep.log", "sub/out/b.py")
    gone = ("a.log", "notes.md", "out/c", "sub/local.py", "v/pyvenv.cfg", "v/x", "__pycache__/a")
    write(tmp_path, rules | {f"app/{name}": "" for name in (*kept, *gone, ".oarlock/runs/x")})
    assert shipped(tmp_path / "app") == set(kept)
    assert shipped(tmp_path / "app/out") == {"c"}


def test_likely_secrets_are_left_out_unless_named(tmp_path):
    kept = (".gitignore", ".env.example", "ca.pem", "credentials/__init__.py")
    secrets = [".aws", ".env", ".env.prod", "conf/id_rsa", "credentials.json"]
    write(tmp_path, dict.fromkeys((*kept, *secrets[1:], ".aws/config"), ""))
    write(tmp_path, {".gitignore": "!ca.pem\n!*.json"})
    assert shipped(tmp_path) == set(kept)
    assert prepare(tmp_path, None).left_out == secrets


def test_a_link_stays_a_link_and_a_program_stays_executable(tmp_path):
    write(tmp_path, {"app/go.sh": "", "private": "never read"})
    (tmp_path / "app/go.sh").chmod(0o700)
    (tmp_path / "app/data").symlink_to("../private")
    os.mkfifo(tmp_path / "app/pipe")
    link, program = opened(prepare(tmp_path / "app", None)).getmembers()
    assert (link.linkname, program.mode) == ("../private", 0o755)


def test_the_secrets_depend_on_the_content_alone(tmp_path):
    for name in "abc":
        write(tmp_path / name, {"x.py": "changed" if name == "c" else "same"})
    os.utime(tmp_path / "b/x.py", (1, 1))
    (tmp_path / "b/x.py").chmod(0o600)
    a, b, c = (prepare(tmp_path / name, None).secrets for name in "abc")
    assert a == b
    assert a[0]["metadata"]["name"] != c[0]["metadata"]["name"]


@pytest.mark.parametrize("sparse", [False, True])
def test_a_folder_that_is_too_large_is_refused_with_its_largest_files(tmp_path, sparse):
    noise = random.Random(0).randbytes
    write(tmp_path, {"train.py": "", "data/a.bin": noise(3 * MIB), "best.pt": noise(6 * MIB)})
    if sparse:
        os.truncate(tmp_path / "best.pt", 400 * MAX_UNPACKED_BYTES)
    size = "100 GiB" if sparse else "6 MiB"
    with pytest.raises(Unshippable, match=rf"best.pt \({size}\), data/a.bin \(3 MiB\).*gitignore"):
        prepare(tmp_path, None)


def test_what_the_requirements_name_is_shipped_even_if_ignored(tmp_path, monkeypatch):
    lines = "numpy>=1  # ./no\nx @ https://a.invalid/x.whl\n-r base.txt\n--find-links=wheels\n"
    write(tmp_path, {".gitignore": "*.whl", "r/dev.txt": lines, "r/base.txt": "-e ./lib[all]"})
    write(tmp_path, {"lib/setup.py": "", "train.py": ""})
    named = {"r/dev.txt", "r/base.txt", "lib/setup.py", f"wheels/{wheel(tmp_path / 'wheels').name}"}
    assert shipped(tmp_path, tmp_path / "r/dev.txt") == named | {".gitignore", "train.py"}
    monkeypatch.chdir(tmp_path)
    assert shipped(None, tmp_path / "r/dev.txt") == named


def test_a_requirement_outside_the_folder_is_refused(tmp_path):
    write(tmp_path, {"app/r.txt": "numpy\n../lib", "lib/setup.py": ""})
    with pytest.raises(Unshippable, match=r"r.txt:2 names ../lib, which is not in"):
        prepare(tmp_path / "app", tmp_path / "app/r.txt")


def test_no_command_runs_on_part_of_its_code(tmp_path):
    write(tmp_path, {"app/a.py": "", "app/z.bin": random.Random(0).randbytes(MIB)})
    first, _second = prepare(tmp_path / "app", None).secrets
    write(tmp_path / "archive", {key: base64.b64decode(v) for key, v in first["data"].items()})
    (work := tmp_path / "work").mkdir()
    argv = ["sh", tmp_path / "archive/setup.sh", work, work, "echo", "ran"]
    done = subprocess.run(
        argv, capture_output=True, text=True, env=os.environ | {"OARLOCK_LOG": ""}
    )
    assert (done.returncode, done.stdout) == (1, "")
    assert "the shipped code is damaged" in done.stderr
    assert not (work / "a.py").exists()
