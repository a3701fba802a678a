"""Which storage a job gets, and what is said of it, against a real API server."""

import os
import pty

import pytest
import yaml

import oarlock as api
from tests.support.cluster import Tenant
from tests.support.manifests import pytorch_job, volcano_job
from tests.support.project import write
from tests.support.storage import claim
from tests.support.waiting import eventually

CODE = ("--code", "app", "--name", "tune")
COMMAND = ("--image", "mine", "--", "python", "train.py")
PVCS = "persistentvolumeclaims"


@pytest.fixture(autouse=True)
def _folder(tmp_path):
    write(tmp_path / "app", {"train.py": ""})


def workplace(cluster, name):
    """The claim and the folder of a pod's working directory, and its variables."""
    spec = eventually(lambda: cluster.get("pods", name))["spec"]
    (main,) = spec["containers"]
    (mount,) = (each for each in main["volumeMounts"] if each["mountPath"] == "/oarlock/code")
    (volume,) = (each for each in spec["volumes"] if each["name"] == mount["name"])
    env = {each["name"]: each.get("value") for each in main["env"]}
    return volume.get("persistentVolumeClaim", {}).get("claimName"), mount.get("subPath"), env


def test_the_labelled_claim_is_shared_and_a_successor_gets_a_folder_of_its_own(oarlock, cluster):
    cluster.create(claim("team", default=True))
    assert "the claim team" in oarlock("submit", *CODE, "--nodes", 2, *COMMAND).err
    name, folder, env = workplace(cluster, "tune-worker-0")
    assert (name, folder) == workplace(cluster, "tune-master-0")[:2]
    assert name == "team"
    assert (env["OARLOCK_RESULTS"], env["OARLOCK_RESULTS_SHARED"]) == ("/oarlock/code", "true")
    assert "gets a folder on the claim team" in cluster.oarlock("doctor").stdout
    assert f"oarlock cp pvc/team:{folder} FOLDER" in oarlock("delete", "tune").err
    cluster.kubectl("delete", "pods,services,networkpolicies", "--all")  # As the collector would.
    oarlock("submit", *CODE, "--volume", "team:/data", *COMMAND)
    assert workplace(cluster, "tune-master-0")[0] == "team"
    assert workplace(cluster, "tune-master-0")[1] != folder


def test_a_replicas_own_claim_follows_it_when_the_job_is_requeued(oarlock, cluster):
    said = oarlock("submit", *CODE, "--nodes", 2, "--results-size", "5Gi", *COMMAND)
    assert "The folders are not shared" in said.err
    job = cluster.get("pytorchjobs", "tune")
    before = [workplace(cluster, pod)[0] for pod in cluster.pods(job, 2)]
    claims = cluster.list(PVCS)
    assert sorted(claims) == before
    assert {c["spec"]["resources"]["requests"]["storage"] for c in claims.values()} == {"5Gi"}
    assert "OARLOCK_RESULTS_SHARED" not in workplace(cluster, "tune-worker-0")[2]
    cluster.start(*cluster.pods(job))
    cluster.wait(job, phase="Running")
    cluster.delete("pods", "tune-worker-0")
    assert [workplace(cluster, pod)[0] for pod in cluster.pods(job, 2, attempt=1)] == before
    assert cluster.status(job)["oarlock"].get("retries", 0) == 0


def test_with_no_requeue_a_lost_pod_ends_the_job(oarlock, cluster):
    oarlock(
        "submit", "--name", "tune", "--no-requeue", "--grace", "2m", "--time-limit", "1h", *COMMAND
    )
    job = cluster.get("pytorchjobs", "tune")
    assert job["spec"]["runPolicy"]["activeDeadlineSeconds"] == 3600
    assert cluster.pods(job, 1)["tune-master-0"]["spec"]["terminationGracePeriodSeconds"] == 120
    cluster.start("tune-master-0")
    cluster.wait(job, phase="Running")
    cluster.delete("pods", "tune-master-0")
    cluster.wait(job, phase="Failed", cause="Deleted")


def test_another_kind_gets_the_volume_too(oarlock, cluster, save):
    cluster.create(claim("team"))
    job = volcano_job()
    oarlock("submit", save(job), "--code", "app", "--results", "team")
    pod = next(iter(eventually(lambda: cluster.pods(job))))
    assert workplace(cluster, pod)[0] == "team"


@pytest.mark.parametrize(
    ("flags", "fix"),
    [
        ("--nodes 17", "only 16 replicas can have a claim each, and the job has 17: give a Read"),
        ("--results nothing", 'there is no PersistentVolumeClaim "nothing"'),
        ("--nodes 2 --results disk", "--results: the claim disk is ReadWriteOnce, so 2 replicas"),
        ("--nodes 2 --volume disk:/d", "--volume: the claim disk is ReadWriteOnce, so 2 replicas"),
    ],
)
def test_storage_that_cannot_serve_is_refused(oarlock, cluster, flags, fix):
    cluster.create(claim("disk", "ReadWriteOnce"))
    assert fix in oarlock("submit", *CODE, *flags.split(), *COMMAND, exits=2).err
    assert not cluster.list("pytorchjobs")
    assert not cluster.list("secrets")


def test_with_no_storage_a_job_is_refused_unless_it_wants_none(oarlock, unserved, aim):
    tenant = Tenant(unserved)
    aim(unserved, tenant.namespace)
    said = oarlock("submit", *CODE, *COMMAND, exits=2).err
    assert "no default StorageClass" in said
    assert "--results none" in said
    assert "is refused" in tenant.oarlock("doctor").stdout
    oarlock("submit", *CODE, "--results", "none", *COMMAND)


@pytest.mark.parametrize(
    ("log", "made", "hint"),
    [
        (
            "FileNotFoundError: [Errno 2] No such file or directory: 'ckpt/5.pt'",
            "ckpt",
            "own folder",
        ),
        ("FileNotFoundError: [Errno 2] No such file or directory: 'dta.csv'", "ckpt", None),
        ("FileNotFoundError: [Errno 2] No such file or directory: '/data/a'", "data", None),
        ("OSError: [Errno 28] No space left on device", "ckpt", "raise --results-size"),
        ("unable to write to file </torch_1>: No space left on device", "ckpt", None),
    ],
)
def test_why_names_the_storage_where_it_is_the_likely_cause(oarlock, cluster, log, made, hint):
    oarlock("submit", *CODE, "--nodes", 2, *COMMAND)
    for pod in cluster.pods(cluster.get("pytorchjobs", "tune"), 2):
        cluster.bind(pod)
    cluster.finish("tune-worker-0", code=1, log=f"{log}\n\noarlock-made 0 0 1\n")
    oarlock("wait", "tune", "--for", "Failed")
    cluster.finish("tune-master-0", code=143, log=f"\noarlock-made 2 2048 1/{made}\n")
    why = oarlock("why", "tune").out
    assert [each for each in ("own folder", "raise --results-size") if each in why] == (
        [hint] if hint else []
    )
    assert f"It made 2 files, 2 KiB ({made}). `oarlock fetch tune" in why
    assert "oarlock-made" not in why


def test_on_a_terminal_unfetched_results_are_deleted_only_after_a_yes(oarlock, cluster, spawn):
    oarlock("submit", *CODE, *COMMAND)
    (name,) = eventually(lambda: cluster.list(PVCS))
    cluster.patch(PVCS, name, {"status": {"phase": "Bound"}}, "status")
    uid = cluster.get("pytorchjobs", "tune")["metadata"]["uid"]

    def answered(answer, *words):
        ours, theirs = pty.openpty()
        os.write(ours, answer)
        status = spawn(*words, stdin=theirs, stderr=theirs).wait()
        assert b"were never fetched" in os.read(ours, 4096)
        os.close(ours)
        os.close(theirs)
        return status

    assert answered(b"\n", "submit", "--replace", *CODE, *COMMAND) == 1
    assert cluster.get("pytorchjobs", "tune")["metadata"]["uid"] == uid
    assert answered(b"y\n", "delete", "tune") == 0
    assert not cluster.list("pytorchjobs")


def test_the_entry_point_gets_the_whole_command(oarlock):
    for flags in ("--entrypoint --image mine", "--image nvcr.io/nvidia/pytorch:25.10-py3"):
        rendered = oarlock("render", "--code", "app", *flags.split(), "--", "python", "train.py")
        (pod,) = (each for each in yaml.safe_load_all(rendered.out) if each["kind"] == "Pod")
        (main,) = pod["spec"]["containers"]
        assert "command" not in main
        assert (main["args"][0], main["args"][-1]) == ("sh", "train.py")


@pytest.mark.parametrize("policy", [{}, {"cleanPodPolicy": "None"}, {"suspend": True}])
def test_cancel_stops_a_job_and_keeps_it_and_not_a_copy_of_it(oarlock, cluster, save, policy):
    job = cluster.create(pytorch_job(**policy))
    for pod in cluster.pods(job, 0 if "suspend" in policy else 3):
        cluster.bind(pod)
        cluster.start(pod)
    assert oarlock("cancel", "train").out == "pytorchjob/train cancelled\n"
    cluster.wait(job, phase="Failed", cause="Cancelled")
    eventually(
        lambda: all("activeDeadlineSeconds" in p["spec"] for p in cluster.pods(job).values())
    )
    assert len(cluster.pods(job)) == (0 if "suspend" in policy else 3)
    assert "had ended already" in oarlock("cancel", "train").out
    oarlock("submit", save(cluster.get("pytorchjobs", "train")), "--name", "copy")
    cluster.wait(cluster.get("pytorchjobs", "copy"), saying="" if "suspend" in policy else "aiting")
    assert not api.get("copy").status().finished
    api.get("copy").cancel()
    assert api.get("copy").status().cause == "Cancelled"


def test_cancel_stops_a_local_run(oarlock, spawn):
    run = spawn("run", "--run-dir", "run", "--", "sh", "-c", "echo up; exec sleep 600")
    run.stdout.readline()
    oarlock("cancel", "run")
    assert "was cancelled" in run.communicate()[0]


def test_a_replica_on_an_unreachable_node_gets_another_claim(oarlock, cluster):
    node = cluster.namespace

    def report(ready):
        condition = {"type": "Ready", "status": ready, "lastTransitionTime": "2020-01-01T00:00:00Z"}
        cluster.patch("nodes", node, {"status": {"conditions": [condition]}}, "status")

    cluster.create({"kind": "Node", "metadata": {"name": node}})
    try:
        report("True")
        oarlock("submit", *CODE, "--annotation", "oarlock/node-timeout=1s", *COMMAND)
        first = workplace(cluster, "tune-master-0")[0]
        cluster.bind("tune-master-0", node)
        cluster.start("tune-master-0")
        eventually(lambda: cluster.get(PVCS, first)["metadata"].get("annotations"))
        report("Unknown")
        cluster.pods(cluster.get("pytorchjobs", "tune"), 1, attempt=1)
        assert workplace(cluster, "tune-master-0")[0] == f"{first}-1"
        assert set(cluster.list(PVCS)) == {first, f"{first}-1"}
    finally:
        cluster.delete("nodes", node)
