"""What an MPIJob of v2beta1 is made of, and how it ends."""

import pytest

from oarlock.kinds.registry import kind_of
from oarlock.model.observation import Stage
from oarlock.model.problem import InvalidJob
from oarlock.model.replica import Replica
from tests.kinds.built import Built, load
from tests.lifecycle.bench import Bench
from tests.support.manifests import mpi_v2_job

LABEL = "training.kubeflow.org/"


def started(job):
    return Bench(job).start("worker-0", "worker-1").start()


def test_the_objects_have_upstreams_names_and_no_right_to_exec():
    built = Built(mpi_v2_job())
    assert [(made["kind"], made["metadata"]["name"]) for made in built.objects] == [
        ("Service", "train"),
        ("ConfigMap", "train-config"),
        ("Secret", "train-ssh"),
        *(("Pod", f"train-{name}") for name in ("launcher", "worker-0", "worker-1")),
    ]
    worker = built.spec("train-worker-1")
    assert (worker["hostname"], worker["subdomain"]) == ("train-worker-1", "train")
    assert worker["dnsConfig"] == {"searches": ["train.default.svc.cluster.local"]}
    assert worker["containers"][0]["command"] == ["/usr/sbin/sshd", "-De"]
    assert built.env("train-worker-1") == {"K_MPI_JOB_ROLE": "worker"}
    assert built.init_names("train-launcher") == ["wait-for-peers"]


@pytest.mark.parametrize(
    ("implementation", "line", "variables"),
    [
        (
            "OpenMPI",
            " slots=4",
            ["OMPI_MCA_orte_default_hostfile", "PRTE_MCA_prte_default_hostfile"],
        ),
        ("Intel", ":4", ["I_MPI_HYDRA_HOST_FILE"]),
        ("MPICH", ":4", ["HYDRA_HOST_FILE"]),
    ],
)
def test_each_implementation_is_given_its_hostfile(implementation, line, variables):
    spec = {"mpiImplementation": implementation, "slotsPerWorker": 4}
    built = Built(mpi_v2_job(workers=1, spec=spec))
    assert built.one("ConfigMap")["data"]["hostfile"] == f"train-worker-0.train.default.svc{line}\n"
    assert {built.env("train-launcher")[name] for name in variables} == {"/etc/mpi/hostfile"}


def test_a_launcher_that_trains_comes_first_and_keeps_its_gpus():
    built = Built(job := mpi_v2_job(workers=1, spec={"runLauncherAsWorker": True}))
    assert built.one("ConfigMap")["data"]["hostfile"].split()[::2] == [
        "train-launcher",
        "train-worker-0.train.default.svc",
    ]
    pods = built.all("Pod").values()
    assert [pod["metadata"]["labels"][f"{LABEL}replica-index"] for pod in pods] == ["0", "1"]
    assert [str(kind_of(job).replica_of(pod)) for pod in pods] == ["launcher-0", "worker-0"]
    assert "NVIDIA_VISIBLE_DEVICES" not in built.env("train-launcher")


def test_host_discovery_lists_the_workers_that_run():
    objects = Built(mpi_v2_job()).builder.objects(running=[Replica("worker", 1)])
    (files,) = (owned.body["data"] for owned in objects if "data" in owned.body)
    assert files["discover_hosts.sh"] == "#!/bin/sh\necho train-worker-1.train.default.svc\n"


@pytest.mark.parametrize(("path", "mode"), [("/root/.ssh/", 0o600), ("/home/mpi/.ssh", 0o644)])
def test_the_keys_can_be_read_by_the_user_whose_they_are(path, mode):
    spec = Built(mpi_v2_job(spec={"sshAuthMountPath": path})).spec("train-worker-0")
    assert spec["containers"][0]["volumeMounts"] == [{"name": "ssh-auth", "mountPath": path}]
    assert spec["volumes"][0]["secret"]["defaultMode"] == mode


def test_a_gang_counts_the_launcher_under_either_policy():
    job = mpi_v2_job(spec={"launcherCreationPolicy": "WaitForWorkersReady"})
    assert Built(job, gang_scheduler="volcano").one("PodGroup")["spec"]["minMember"] == 3


@pytest.mark.parametrize(("policy", "held"), [("AtStartup", False), ("WaitForWorkersReady", True)])
def test_the_launcher_waits_for_the_workers_start_or_their_readiness(policy, held):
    job = Bench(mpi_v2_job(workers=1, spec={"launcherCreationPolicy": policy})).settle()
    assert job.pods["launcher-0"].held
    assert job.change("worker-0", stage=Stage.RUNNING, ready=False).pods["launcher-0"].held == held


@pytest.mark.parametrize("policy", ["Never", "OnFailure"])
def test_the_launcher_is_retried_six_times_under_either_policy(policy):
    manifest = mpi_v2_job()
    manifest["spec"]["mpiReplicaSpecs"]["Launcher"]["restartPolicy"] = policy
    job = Bench(manifest)
    while job.state.phase.live:
        job.reap().wait(300).start("worker-0", "worker-1").start().exit("launcher-0", code=3)
    assert (job.state.retries, job.status["conditions"][-1]["reason"]) == (
        6,
        "BackoffLimitExceeded",
    )


def test_an_evicted_worker_restarts_the_job_at_no_cost():
    job = started(mpi_v2_job(backoffLimit=0)).evict("worker-0")
    assert (job.state.phase, job.state.attempt, job.state.retries) == ("Restarting", 1, 0)


def test_a_policy_that_upstream_refuses_is_refused():
    job = mpi_v2_job()
    job["spec"]["mpiReplicaSpecs"]["Worker"]["restartPolicy"] = "ExitCode"
    with pytest.raises(InvalidJob, match=r"Worker\.restartPolicy: must be Never or OnFailure"):
        load(job)


def test_a_job_that_the_server_shows_as_v1_is_read_as_it_was_written():
    shown = mpi_v2_job(spec={"dialect": "v2beta1"}) | {"apiVersion": "kubeflow.org/v1"}
    assert "train-ssh" in Built(shown).all("Secret")


def test_volcanos_annotation_chooses_the_gangs_queue():
    job = mpi_v2_job()
    job["metadata"]["annotations"] = {"scheduling.volcano.sh/queue-name": "team"}
    assert Built(job, gang_scheduler="volcano").one("PodGroup")["spec"]["queue"] == "team"
