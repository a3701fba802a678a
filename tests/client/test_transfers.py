"""Copying through a shell, with GNU's tools and with BusyBox's."""

import io
import os
import random
import shutil
import subprocess
import tarfile
from pathlib import Path

import pytest

from oarlock.client.errors import Error
from oarlock.client.files.download import copy_from
from oarlock.client.files.results import Wanted, WorkingDirectory, fetch_from
from oarlock.client.files.shell import PARTIAL, LocalShell
from oarlock.client.files.transfer import Cut, Tally
from oarlock.client.files.upload import copy_to
from tests.support.project import write

MIB = 2**20
LARGE = random.Random(0).randbytes(17 * MIB)
ODD_NAMES = ["a b", "-rf", "new\nline", "back\\nslash", "é*", "$(x)'", "d" * 120 + "/" + "f" * 120]


@pytest.fixture(params=["gnu", "busybox"])
def tools(request, tmp_path, monkeypatch):
    if request.param == "busybox":
        if not (busybox := shutil.which("busybox")):
            pytest.skip("needs busybox")
        (tmp_path / "bin").mkdir()
        subprocess.run([busybox, "--install", "-s", tmp_path / "bin"], check=True)
        monkeypatch.setenv("PATH", str(tmp_path / "bin"))


def shell(folder, kind=LocalShell):
    folder.mkdir(exist_ok=True)
    return kind(str(folder), folder.name)


def tree(root):
    paths = (path for path in root.rglob("*") if path.is_symlink() or path.is_file())
    return {
        str(path.relative_to(root)): str(path.readlink())
        if path.is_symlink()
        else path.read_bytes()
        for path in paths
    }


async def copied(copy, *arguments, overwrite=False):
    tally = Tally()
    return tally.result(await copy(*arguments, tally, overwrite=overwrite))


class CutShell(LocalShell):
    """Loses its connection once 9 MiB have passed, in either direction."""

    async def _execute(self, argv, feed):
        passed = 0

        async def limited(source):
            nonlocal passed
            async for data in source:
                if (passed := passed + len(data)) > 9 * MIB:
                    raise Cut("cut")
                yield data

        async for data in limited(super()._execute(argv, feed and limited(feed))):
            yield data


async def test_a_folder_goes_there_and_back_unchanged(tools, tmp_path):
    files = {name: name for name in ODD_NAMES} | {"empty": "", "deep/er/large": LARGE}
    write(source := tmp_path / "source", files)
    (source / "deep/link").symlink_to("../a b")
    (source / "a b").chmod(0o755)
    volume = shell(tmp_path / "volume")
    assert (await copied(copy_to, volume, source, "x/y")).files == len(files) + 1
    os.link(tmp_path / "volume/x/y/-rf", tmp_path / "volume/x/y/same")
    await copied(copy_from, volume, "x/y", str(tmp_path / "back"))
    assert tree(tmp_path / "back") == tree(source) | {"same": b"-rf"}
    assert os.access(tmp_path / "back/a b", os.X_OK)
    for again in (
        await copied(copy_to, volume, source, "x/y"),
        await copied(copy_from, volume, "x/y", str(tmp_path / "back")),
    ):
        assert (again.files, again.bytes) == (0, 0)
    assert not list(tmp_path.rglob(PARTIAL))


async def test_a_file_takes_its_new_name_or_goes_into_a_folder(tmp_path):
    write(tmp_path, {"a.txt": "a", "volume/old/x": "x", "here/y": "y"})
    volume = shell(tmp_path / "volume")
    for path in ("b.txt", "old", "new/", "."):
        await copied(copy_to, volume, tmp_path / "a.txt", path)
    assert set(tree(tmp_path / "volume")) == {"b.txt", "old/a.txt", "old/x", "new/a.txt", "a.txt"}
    for to in ("here", "here/c.txt", "here/more/"):
        await copied(copy_from, volume, "old/x", f"{tmp_path}/{to}")
    assert set(tree(tmp_path / "here")) == {"y", "x", "c.txt", "more/x"}
    with pytest.raises(Error, match="volume has no nothing"):
        await copied(copy_from, volume, "nothing", str(tmp_path))


@pytest.mark.parametrize("is_upload", [False, True])
async def test_nothing_is_overwritten_unasked(tmp_path, is_upload):
    write(tmp_path, {"from/a": "theirs", "from/b": "new", "to/a": "mine"})
    arguments = copy_from, shell(tmp_path / "from"), ".", str(tmp_path / "to")
    if is_upload:
        arguments = copy_to, shell(tmp_path / "to"), tmp_path / "from", "."
    with pytest.raises(Error, match=r"stayed \(a\): add --overwrite"):
        await copied(*arguments)
    assert tree(tmp_path / "to") == {"a": b"mine", "b": b"new"}
    await copied(*arguments, overwrite=True)
    assert tree(tmp_path / "to") == tree(tmp_path / "from")


@pytest.mark.parametrize("is_upload", [False, True])
async def test_a_link_that_leads_elsewhere_now_is_not_taken_as_copied(tools, tmp_path, is_upload):
    source, to = shell(tmp_path / "from"), shell(tmp_path / "to")
    (tmp_path / "from/latest").symlink_to("step-200")
    (tmp_path / "to/latest").symlink_to("step-100")
    arguments = (
        (copy_to, to, Path(source.path), ".") if is_upload else (copy_from, source, ".", to.path)
    )
    with pytest.raises(Error, match=r"stayed \(latest\)"):
        await copied(*arguments)
    await copied(*arguments, overwrite=True)
    assert tree(tmp_path / "to") == {"latest": "step-200"}


@pytest.mark.parametrize("is_upload", [False, True])
async def test_a_cut_leaves_no_half_file_and_the_next_copy_does_the_rest(
    tools, tmp_path, is_upload
):
    write(tmp_path / "from", {"large": LARGE})

    def copy(kind):
        if is_upload:
            return copied(copy_to, shell(tmp_path / "to", kind), tmp_path / "from", ".")
        return copied(copy_from, shell(tmp_path / "from", kind), ".", str(tmp_path / "to"))

    with pytest.raises(Cut):
        await copy(CutShell)
    assert [path.name for path in (tmp_path / "to").iterdir()] == [PARTIAL]
    assert (await copy(LocalShell)).bytes < 10 * MIB
    assert tree(tmp_path / "to") == {"large": LARGE}


async def test_a_cut_batch_of_small_files_names_none_of_them(tools, tmp_path):
    write(tmp_path / "from", {f"part-{n}": LARGE[: 4 * MIB] for n in range(3)})
    with pytest.raises(Cut):
        await copied(copy_to, shell(tmp_path / "to", CutShell), tmp_path / "from", ".")
    assert not list((tmp_path / "to").glob("part-*"))


async def test_a_part_of_an_earlier_version_is_not_continued(tmp_path):
    write(tmp_path / "from", {"large": LARGE})
    with pytest.raises(Cut):
        await copied(copy_from, shell(tmp_path / "from", CutShell), ".", str(tmp_path / "to"))
    write(tmp_path / "from", {"large": LARGE[::-1]})
    os.utime(tmp_path / "from/large", (1, 1))
    await copied(copy_from, shell(tmp_path / "from"), ".", str(tmp_path / "to"))
    assert tree(tmp_path / "to") == {"large": LARGE[::-1]}


class LyingShell(LocalShell):
    """A pod whose `find` and `tar` say what they like. A text is the target of a link."""

    def __init__(self, members):
        super().__init__("", "the pod")
        self.members = members

    async def _execute(self, argv, feed):
        if not feed:
            yield b"41ed 0 0 .//\n"
            for name, content in self.members.items():
                mode = "a1ff" if isinstance(content, str) else "81a4"
                yield f"{mode} {len(content)} 0 {name}//\n".encode()
            return
        with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w") as archive:
            for name, content in (self.members | {"unlisted": b"x"}).items():
                member = tarfile.TarInfo(name)
                if isinstance(content, str):
                    member.type, member.linkname, content = tarfile.SYMTYPE, content, b""
                member.size = len(content)
                archive.addfile(member, io.BytesIO(content))
        yield packed.getvalue()


async def test_names_and_links_that_lead_out_write_nothing_there(tmp_path):
    write(tmp_path, {"outside/keep": "kept", "to/mine": ""})
    (tmp_path / "to/linked").symlink_to("../outside")
    (tmp_path / "to/file").symlink_to("../outside/keep")
    members = dict.fromkeys(["../a", f"{tmp_path}/b", "x/../../c", "linked/d", "file"], b"bad")
    members |= {"up": "..", "up/e": b"in", "abs": str(tmp_path), "self": ".", "self/f": b"bad"}
    members |= {"twice": "self/..", f"{PARTIAL}/g": b"bad", "é" * 70: b"good"}
    tally = Tally()
    await copy_from(LyingShell(members), ".", str(tmp_path / "to"), tally, overwrite=True)
    assert tree(tmp_path) == {
        "outside/keep": b"kept",
        "to/linked": "../outside",
        "to/mine": b"",
        "to/file": b"bad",
        "to/up/e": b"in",
        "to/self": ".",
        f"to/{'é' * 70}": b"good",
    }
    assert len(tally.warnings) == 3
    assert len(tally.failures) == 6


async def test_files_that_differ_between_replicas_are_kept_apart(tools, tmp_path):
    write(tmp_path / "master-0", {"same": "1", "differs": "a", "model": "m"})
    write(tmp_path / "worker-0", {"same": "1", "differs": "b", "shard": "s"})
    write(tmp_path / "worker-1", {"same": "1", "differs": "b"})
    for path in tmp_path.glob("*-?"):
        (path / "link").symlink_to("same")
    folders = [WorkingDirectory(path.name, shell(path)) for path in sorted(tmp_path.glob("*-?"))]
    await fetch_from(folders, Wanted(to="to"), tmp_path / "to", tally := Tally())
    expected = {"link": "same", "same": b"1", "differs": b"a", "model": b"m", "shard": b"s"}
    assert tree(tmp_path / "to") == expected | {"replicas/worker-0/differs": b"b"}
    assert "differs" in tally.warnings[0]


async def test_a_destination_that_cannot_be_written_is_named(tmp_path):
    write(tmp_path, {"from/a": "", "file": ""})
    with pytest.raises(Error, match=r"cannot write to .*file"):
        await copied(copy_from, shell(tmp_path / "from"), ".", str(Path(tmp_path, "file")))
