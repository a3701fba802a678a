import json

import pytest

from tests.kinds.built import Built
from tests.support.manifests import task, volcano_job


def built(tasks=None, **plugins):
    return Built(volcano_job("j", tasks, plugins=plugins))


def test_names_labels_and_annotations():
    manifest = volcano_job("j", [task("", 2)], queue="q", priorityClassName="high")
    manifest["metadata"]["annotations"] = {"volcano.sh/preemptable": "true", "other": "x"}
    pod = Built(manifest).all("Pod")["j-default0-1"]
    marks = {"job-name": "j", "task-spec": "default0", "task-index": "1", "queue-name": "q"}

    def volcanos(part):
        pairs = pod["metadata"][part].items()
        return {key[11:]: value for key, value in pairs if key.startswith("volcano.sh/")}

    assert volcanos("labels") == {**marks, "job-namespace": "default"}
    more = {"job-version": "0", "template-uid": "j-default0", "preemptable": "true"}
    assert volcanos("annotations") == marks | more
    assert pod["metadata"]["annotations"]["scheduling.k8s.io/group-name"] == "j-uid"
    assert (pod["spec"]["schedulerName"], pod["spec"]["priorityClassName"]) == ("volcano", "high")


def test_env_plugin():
    assert built(env=[]).env("j-worker-1") == {"VK_TASK_INDEX": "1", "VC_TASK_INDEX": "1"}


def test_svc_plugin():
    job = built([task("my-ps", 2)], svc=None)
    spec = job.spec("j-my-ps-1")
    assert (spec["hostname"], spec["subdomain"]) == ("j-my-ps-1", "j")
    assert spec["containers"][0]["volumeMounts"] == [{"name": "j-svc", "mountPath": "/etc/volcano"}]
    assert job.all("ConfigMap")["j-svc"]["data"] == {
        "my_ps.host": "j-my-ps-0.j\nj-my-ps-1.j",
        "VC_MY_PS_HOSTS": "j-my-ps-0.j,j-my-ps-1.j",
        "VC_MY_PS_NUM": "2",
    }
    assert list(job.env("j-my-ps-1")) == ["VC_MY_PS_HOSTS", "VC_MY_PS_NUM"]
    own = {"podSelector": {"matchLabels": job.all("Service")["j"]["spec"]["selector"]}}
    assert job.one("NetworkPolicy")["spec"]["ingress"] == [{"from": [own]}]


def test_svc_flags():
    flags = ["--disable-network-policy", "-publish-not-ready-addresses=1", "--inject-hosts-env=f"]
    job = built(svc=flags)
    assert (job.all("NetworkPolicy"), job.env("j-master-0")) == ({}, {})
    assert job.one("Service")["spec"]["publishNotReadyAddresses"]


@pytest.mark.parametrize(("pod", "rank"), [("boss-1", "1"), ("hand-0", "2"), ("board-0", None)])
def test_pytorch_plugin_numbers_ranks_in_a_row_and_leaves_other_tasks_out(pod, rank):
    tasks = [task("boss", 2), task("hand", 2), task("board")]
    job = built(tasks, pytorch=["--master=boss", "--worker", "hand", "-port=5"])
    env = job.env(f"j-{pod}")
    found = [env.get(name) for name in ("MASTER_ADDR", "MASTER_PORT", "WORLD_SIZE", "RANK")]
    assert found == ["j-boss-0.j", "5", "4", rank]
    ports = job.spec(f"j-{pod}")["containers"][0]["ports"]
    assert ports == [{"name": "pytorchjob-port", "containerPort": 5}]


def test_one_task_may_be_both_master_and_worker():
    env = built([task("worker", 2)], pytorch=["--master=worker"]).env("j-worker-1")
    assert (env["WORLD_SIZE"], env["RANK"]) == ("2", "1")


@pytest.mark.parametrize(
    ("flags", "image", "timeout"),
    [
        ([], "docker.io/library/alpine:3.10", None),
        (["--wait-master-enabled"], "docker.io/library/alpine:3.10", 300),
        (["--wait-master-timeout=9", "--wait-master-image=busybox"], "busybox", 9),
    ],
)
def test_workers_wait_for_the_master(flags, image, timeout):
    (gate,) = built(pytorch=flags).spec("j-worker-0")["initContainers"]
    assert (gate["name"], gate["image"]) == ("wait-for-master", image)
    assert gate["command"][2].count(f"after {timeout} s") == bool(timeout)


def test_the_wait_can_be_switched_off():
    assert built(pytorch=["--wait-master-enabled=false"]).init_names("j-worker-0") == []


def test_tensorflow_plugin():
    job = built([task("ps"), task("w", 2), task("chief", 0)], tensorflow=["--worker=w"])
    assert json.loads(job.env("j-w-1")["TF_CONFIG"]) == {
        "cluster": {"ps": ["j-ps-0.j:2222"], "worker": ["j-w-0.j:2222", "j-w-1.j:2222"]},
        "task": {"type": "worker", "index": 1},
    }
    assert "TF_CONFIG" not in built([task("worker")], tensorflow=[]).env("j-worker-0")


@pytest.mark.parametrize(("workers", "hosts"), [(2, "j-worker-0.j,j-worker-1.j"), (0, "")])
def test_mpi_plugin_implies_svc_and_ssh(workers, hosts):
    job = built([task("master"), task("worker", workers)], mpi=[])
    assert job.env("j-master-0")["MPI_HOST"] == hosts
    assert (list(job.all("Service")), list(job.all("Secret"))) == (["j"], ["j-ssh"])


def test_ssh_plugin_holds_when_the_job_is_scaled():
    flags = ["--ssh-private-key=private", "--ssh-public-key=public", "--ssh-port=2022"]
    small, large = (built([task("w", size)], ssh=flags) for size in (1, 9))
    data = small.one("Secret")["stringData"]
    assert data == large.one("Secret")["stringData"]
    assert (data["id_rsa"], data["authorized_keys"]) == ("private", "public")
    assert "Port 2022" in data["config"]
    (mount,) = small.spec("j-w-0")["containers"][0]["volumeMounts"]
    assert mount == {"name": "j-ssh", "mountPath": "/root/.ssh", "subPath": ".ssh"}


def test_a_volume_claim_is_made_and_a_named_one_is_only_mounted():
    volumes = [
        {"mountPath": "/out", "volumeClaim": {"accessModes": ["ReadWriteMany"]}},
        {"mountPath": "/in", "volumeClaimName": "data"},
    ]
    job = Built(volcano_job("j", volumes=volumes))
    (made,) = job.all("PersistentVolumeClaim")
    claims = [
        each["persistentVolumeClaim"]["claimName"] for each in job.spec("j-master-0")["volumes"]
    ]
    assert (claims, made[:6], len(made)) == ([made, "data"], "j-pvc-", 18)
