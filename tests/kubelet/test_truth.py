"""Each manifest in tests/cases/truth gives the outcome that its header states, on real pods."""

import pytest

from tests.support.cases import Cases
from tests.support.node import CASES, apply
from tests.support.waiting import eventually

pytestmark = pytest.mark.kubelet

# These race the sidecars' grace, so they start once the others have stopped crowding the kubelet.
TIMED = {"metrics-collector-reports-after-training", "sidecar-uploads-after-training"}


@pytest.fixture(scope="module")
def cases(_live, request):
    """The cases of all the selected tests, started at once. A test is named after its case."""
    selected = {case_of(item) for item in request.session.items if item.module is request.module}
    cases = Cases(_live, map(manifest_of, selected - TIMED))
    yield cases
    cases.delete("namespaces", cases.namespace)


@pytest.fixture
def job(cases, request):
    case = case_of(request.node)
    if case in TIMED and case not in cases.jobs:
        cases.jobs |= {timed: apply(cases, manifest_of(timed)) for timed in TIMED}
    return cases.jobs[case]


def manifest_of(case):
    return CASES / "truth" / f"{case}.yaml"


def case_of(test):
    return test.name.removeprefix("test_").replace("_", "-")


def outcome(cases, job, phase, **expected):
    return cases.wait(job, 240, phase=phase, **expected)["oarlock"]


def uids(cases, job):
    return {name: pod["metadata"]["uid"] for name, pod in cases.pods(job).items()}


def lose_alone(cases, job, lost):
    """Delete one pod of a running job, and see it made again while the others stay."""
    outcome(cases, job, "Running")
    before = uids(cases, job)
    cases.delete("pods", lost)
    eventually(lambda: uids(cases, job).get(lost, before[lost]) != before[lost], 120)
    eventually(lambda: cases.get("pods", lost)["status"]["phase"] == "Running", 120)
    assert [name for name, uid in uids(cases, job).items() if uid != before[name]] == [lost]


def let_finish(cases, *pods):
    for pod in pods:
        # The program may end, and take the exec with it, as soon as the file is there.
        cases.kubectl("exec", pod, "--", "touch", "/tmp/go", check=False)


def output(cases, pod, container):
    return cases.kubectl("logs", pod, "-c", container).stdout


def test_deleted_evaluator_leaves_training_alone(cases, job):
    lose_alone(cases, job, "tf-eval-evaluator-0")
    let_finish(cases, *cases.pods(job))
    outcome(cases, job, "Succeeded", cause="Completed", retries=0)
    assert cases.log("tf-eval-chief-0") == "attempt 0\n"


def test_elastic_horovod_survives_a_lost_worker(cases, job):
    lose_alone(cases, job, "hvd-worker-1")
    let_finish(cases, "hvd-launcher")
    outcome(cases, job, "Succeeded", retries=0)
    *lines, last = cases.log("hvd-launcher").splitlines()
    assert ({line.partition(" hosts")[0] for line in lines}, last) == ({"attempt 0"}, "TRAINED")


def test_every_rank_exits_zero_on_preemption(cases, job):
    pods = ("polite-exit-master-0", "polite-exit-worker-0")
    eventually(lambda: all("joined" in cases.log(pod) for pod in pods), 180)
    cases.delete("pods", "polite-exit-worker-0")
    outcome(cases, job, "Succeeded", attempt=1, retries=0)
    assert [cases.log(pod) for pod in pods] == ["joined\nTRAINED\n"] * 2


def test_mpi_worker_deleted_under_exit_code_launcher(cases, job):
    eventually(lambda: cases.log("mpi-exit-launcher") == "up\n", 180)
    cases.delete("pods", "mpi-exit-worker-0")
    outcome(cases, job, "Succeeded", restarts=1, retries=0)
    assert cases.log("mpi-exit-launcher") == "up\nTRAINED\n"


def test_volcano_eviction_wins_over_failure(cases, job):
    outcome(cases, job, "Running")
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction"}
    eviction["metadata"] = {"name": "vc-evict-trainer-1"}
    assert cases.request("POST", "pods", "vc-evict-trainer-1", "eviction", json=eviction).ok
    outcome(cases, job, "Succeeded", restarts=1)
    assert cases.status(job)["state"]["phase"] == "Completed"


def test_volcano_scaled_to_zero(cases, job):
    def scale(replicas):
        (task,) = job["spec"]["tasks"]
        spec = {"minAvailable": replicas, "tasks": [task | {"replicas": replicas}]}
        cases.edit(job, {"spec": spec})

    outcome(cases, job, "Running")
    scale(0)
    assert cases.wait(job, 60, cause="NoReplicas")["state"]["phase"] == "Pending"
    cases.pods(job, count=0)
    scale(1)
    outcome(cases, job, "Running", retries=0)
    assert list(cases.pods(job)) == ["vc-zero-trainer-0"]


def test_host_network_master_resolves_itself(cases, job):
    outcome(cases, job, "Succeeded", restarts=0)
    address = cases.get("pods", "hostnet-master-0")["status"]["podIP"]
    assert [cases.log(pod).split()[-1] for pod in cases.pods(job)] == [address] * 2


def test_sidecar_dies_and_training_waits_for_it(cases, job):
    (setback,) = outcome(cases, job, "Succeeded", retries=1)["setbacks"]
    assert setback["cause"] == "SidecarFailed" and "data-proxy" in setback["message"]
    assert output(cases, "dead-sidecar-master-0", "pytorch") == "TRAINED\n"


def test_mpi_launcher_waits_for_ready_workers(cases, job):
    outcome(cases, job, "Succeeded", restarts=0)
    assert cases.log("mpi-probe-launcher") == "data\nTRAINED\n"


def test_volcano_mpi_master_waits_for_workers(cases, job):
    outcome(cases, job, "Succeeded", restarts=0)
    assert "vc-mpi-worker-0" in cases.log("vc-mpi-master-0")


def test_volcano_tensorflow_peers_resolve(cases, job):
    outcome(cases, job, "Succeeded", restarts=0)
    assert "vc-tf-ps-0" in cases.log("vc-tf-worker-0")


def test_volcano_crash_loop_ends(cases, job):
    message = outcome(cases, job, "Failed", cause="RetriesUsedUp")["message"]
    assert all(part in message for part in ("exit code 3", "bad config", "maxRetry is 2"))


def test_worker_still_saving_when_grace_ends(cases, job):
    assert "worker-0" in outcome(cases, job, "Succeeded", cause="CutShort")["message"]
    why = cases.oarlock("why", "slow-shard").stdout
    assert "worker-0" in why and "oarlock/finish-grace" in why and "Nothing is wrong" not in why


def test_metrics_collector_reports_after_training(cases, job):
    outcome(cases, job, "Succeeded", cause="Completed")
    assert "METRICS REPORTED" in output(cases, "collector-master-0", "collector")


def test_sidecar_uploads_after_training(cases, job):
    outcome(cases, job, "Succeeded", cause="Completed")
    assert "UPLOADED" in output(cases, "uploader-master-0", "upload")


@pytest.mark.slow
def test_evicted_for_storage_but_exits_zero(cases, job):
    message = outcome(cases, job, "Failed", cause="OutOfStorage")["message"]
    assert "master-0" in message and "emptydir" in message.lower()


@pytest.mark.slow
def test_elastic_replacement_finds_rendezvous_closed(cases, job):
    outcome(cases, job, "Succeeded", restarts=1, retries=1)
    assert ["TRAINED" in cases.log(pod) for pod in cases.pods(job)] == [True, True]


@pytest.mark.slow
def test_elastic_worker_0_is_rank_0(cases, job):
    outcome(cases, job, "Succeeded", restarts=0)
    for index in range(3):
        assert f"replica {index} has rank {index}" in cases.log(f"ranks-worker-{index}")


@pytest.mark.slow
def test_volcano_c10d_store_has_a_host(cases, job):
    outcome(cases, job, "Succeeded", restarts=0)
    assert "rank 0 of 2" in cases.log("vc-c10d-master-0")
    assert "rank 1 of 2" in cases.log("vc-c10d-worker-0")
