"""Volumes are folders of the run, and their mount paths are rewritten."""

from pathlib import Path

import pytest

from oarlock.local.volumes import PathMap
from oarlock.model.problem import InvalidJob
from tests.support.local import Trial, pytorch_job, role, shell, source, variables

FILES = source(
    "ConfigMap", "files", data={"run.sh": "#!/bin/sh\necho ran"}, binaryData={"raw": "cmF3Cg=="}
)
TOKEN = source("Secret", "token", stringData={"key": "sesame\n"})


def mounting(script, volume, path="/data", mount=(), restart="Never", **fields):
    mounts = [{"name": "volume", "mountPath": path, **dict(mount)}]
    container = shell(script, volumeMounts=mounts) | fields
    return role(container, restart=restart, volumes=[{"name": "volume", **volume}])


@pytest.mark.parametrize(
    ("text", "rewritten"),
    [
        ("/data", "/run/a"),
        ("--out=/data/x,/data:/data;", "--out=/run/a/x,/run/a:/run/a;"),
        ("open('/data/cache/x')", "open('/data/b/x')"),
        ("/data/../../../x /data/cache/../y", "/x /run/a/y"),
        ("/data/cached", "/run/a/cached"),
        ("${DIR:-/data} file:///data", "${DIR:-/run/a} file:///run/a"),
        ("/database /data.txt /data-2 /my/data ./data ~/data", None),
        ("s3://data/x https://host/data ${HOME}/data 4 / 2", None),
    ],
)
def test_paths_are_rewritten_once_and_only_at_their_boundaries(text, rewritten):
    paths = PathMap({"/data/": Path("/run/a"), "/data/cache": Path("/data/b"), "/": Path("/c")})

    assert paths.rewrite(text) == (rewritten or text)


async def test_command_args_env_and_working_dir_all_lead_to_the_volume():
    master = mounting(
        "",
        {"emptyDir": {}},
        command=["sh", "-c", 'echo /data "$0" "$OUT" "$PWD"'],
        args=["$(OUT)"],
        env=variables(OUT="/data/out"),
        workingDir="/data/work",
    )

    trial = await Trial(pytorch_job(master))

    folder = trial.run.folder.volumes / "pods/master-0/0/volume"
    assert trial.lines() == [f"{folder} {folder}/out {folder}/out {folder}/work"]


async def test_items_modes_and_sub_paths_choose_the_files():
    items = [{"key": "run.sh", "path": "bin/go", "mode": 0o755}]
    chosen = {"configMap": {"name": "files", "items": items}}
    job = pytorch_job(
        mounting("", chosen, "/app/train", {"subPath": "bin/go"}, command=["/app/train"]),
        mounting("ls /data; cat /data/raw", {"configMap": {"name": "files"}}),
    )

    trial = await Trial(job, FILES)

    assert (trial.lines("master-0"), trial.lines("worker-0")) == (["ran"], ["raw", "run.sh", "raw"])


async def test_projected_secrets_are_private_and_removed_at_the_end():
    name = {"path": "name", "fieldRef": {"fieldPath": "metadata.name"}}
    parts = [
        {"secret": {"name": "token"}},
        {"configMap": {"name": "absent", "optional": True}},
        {"downwardAPI": {"items": [name]}},
    ]
    script = "ls -l /data/key | cut -c1-10; cat /data/key /data/name"

    trial = await Trial(pytorch_job(mounting(script, {"projected": {"sources": parts}})), TOKEN)

    assert trial.lines() == ["-rw-------", "sesame", "job-master-0"]
    assert list(trial.run.folder.volumes.iterdir()) == []


@pytest.mark.parametrize(
    ("volume", "found"),
    [({"emptyDir": {}}, ["0", "1"]), ({"persistentVolumeClaim": {"claimName": "c"}}, ["0", "0 1"])],
    ids=["emptyDir", "claim"],
)
async def test_only_a_claim_outlives_an_attempt(volume, found):
    script = "touch /data/$OARLOCK_ATTEMPT; ls /data | xargs; [ $OARLOCK_ATTEMPT = 1 ]"

    assert (
        await Trial(pytorch_job(mounting(script, volume, restart="OnFailure")))
    ).lines() == found


async def test_a_host_path_is_used_as_it_is_and_shared_memory_is_left_alone(tmp_path):
    (tmp_path / "host").mkdir()
    host = {"hostPath": {"path": str(tmp_path / "host"), "type": "DirectoryOrCreate"}}
    job = pytorch_job(
        mounting("echo kept > /data/file", host),
        mounting("echo /dev/shm", {"emptyDir": {"medium": "Memory"}}, "/dev/shm"),
    )

    trial = await Trial(job)

    assert (trial.lines(), trial.warnings) == (["/dev/shm"], [])
    assert (tmp_path / "host/file").read_text() == "kept\n"


async def test_a_mapped_path_stands_for_an_images_and_wins_over_a_volume(tmp_path):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/file").write_text("mine\n")
    master = mounting("cat /data/file file", {"configMap": {"name": "absent"}}, workingDir="/app")

    trial = await Trial(
        pytorch_job(master), path_map={"/data/": Path("mine"), "/app": Path("mine")}
    )

    assert trial.lines() == ["mine", "mine"]


async def test_a_shell_finds_a_volume_in_a_folder_whose_name_has_a_space(tmp_path):
    master = mounting("cat /data/raw", {"configMap": {"name": "files"}})

    assert (await Trial(pytorch_job(master), FILES, folder=tmp_path / "my run")).lines() == ["raw"]


async def test_an_mpi_launcher_sees_the_running_workers_and_their_volumes():
    workers = mounting("exec sleep 600", {"configMap": {"name": "files"}}) | {"replicas": 2}
    launcher = role(shell("/etc/mpi/discover_hosts.sh; cat /data/raw"))
    job = pytorch_job() | {"kind": "MPIJob"}
    job["spec"] = {
        "slotsPerWorker": 3,
        "mpiReplicaSpecs": {"Launcher": launcher, "Worker": workers},
    }

    trial = await Trial(job, FILES)

    assert trial.assert_succeeded().lines() == ["127.0.0.1:6", "raw"]


@pytest.mark.parametrize(
    ("kind", "file"), [("DirectoryOrCreate", "/data/file"), ("FileOrCreate", "/data")]
)
async def test_a_missing_host_path_is_made_in_the_run_folder(tmp_path, kind, file):
    host = {"hostPath": {"path": str(tmp_path / "absent/path"), "type": kind}}

    trial = await Trial(pytorch_job(mounting(f"echo kept > {file}; cat {file}", host)))

    assert trial.lines() == ["kept"]
    assert "is made in the run folder" in trial.warnings[0]
    assert not (tmp_path / "absent").exists()


def test_a_working_directory_cannot_climb_out_of_its_volume():
    master = mounting("true", {"emptyDir": {}}, workingDir="/data/../../../../../../../outside")
    with pytest.raises(InvalidJob, match=r"workingDir: .*outside is not on this machine"):
        Trial(pytorch_job(master))


async def test_no_working_directory_is_made_through_a_link_out_of_the_run(tmp_path):
    (tmp_path / "outside").mkdir()
    master = mounting("true", {"emptyDir": {}}, workingDir="/data/link/made")
    spec = master["template"]["spec"]
    mounts = spec["containers"][0]["volumeMounts"]
    link = shell(f"ln -s {tmp_path}/outside /data/link", "link", volumeMounts=mounts)
    spec["initContainers"] = [link]

    trial = await Trial(pytorch_job(master))

    assert trial.state.phase == "Failed"
    assert not (tmp_path / "outside/made").exists()
