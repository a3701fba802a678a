"""`oarlock doctor` through a switch and back, on a real API server."""

import json

import pytest
import yaml

from oarlock.client.cluster.kueue import WORKLOADS
from oarlock.install.manifests import manifests
from oarlock.kinds.crd import definition
from oarlock.kinds.registry import kind_named
from oarlock.manifest.writer import to_yaml
from testbed.apiserver import ApiServer
from tests.support import forked
from tests.support.cluster import Tenant
from tests.support.manifests import kubeflow_job, pytorch_job, role
from tests.support.operator import Operator
from tests.takeover.recorded import Recorded

UPSTREAM = """
apiVersion: v1
kind: Namespace
metadata:
  name: kubeflow
  labels: {istio-injection: enabled, pod-security.kubernetes.io/enforce: restricted}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: kubeflow-training-edit}
rules: [{apiGroups: [""], resources: [events], verbs: [list]}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: training-operator, namespace: kubeflow}
spec:
  selector: {matchLabels: {app: upstream}}
  template:
    metadata: {labels: {app: upstream}}
    spec:
      containers:
        - name: manager
          image: mirror.example/training-operator:v1
          command: [/manager, -pytorch-init-container-image, mirror.example/alpine]
          args: [--gang-scheduler-name=volcano]
"""
WEBHOOK = """
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: validator.training-operator.kubeflow.org}
webhooks:
  - name: validator.tfjob.training-operator.kubeflow.org
    admissionReviewVersions: [v1]
    sideEffects: None
    clientConfig: {service: {name: training-operator, namespace: kubeflow}}
    rules:
      - {apiGroups: [kubeflow.org], apiVersions: [v1], operations: [CREATE], resources: [tfjobs]}
"""


def upstreams_crds():
    """They check no spec and know no record. MPIJob is mpi-operator's."""
    for crd in manifests(image=None):
        (version,) = crd["spec"]["versions"]
        fields = version["schema"]["openAPIV3Schema"]["properties"]
        fields["spec"] = fields["status"]["properties"].pop("oarlock")
        if crd["spec"]["names"]["kind"] == "MPIJob":
            version["name"] = "v2beta1"
        yield crd


def oarlock(server, *args):
    return forked.run(*args, env=server.env)


def doctor(server, *args):
    """Each finding as one line."""
    done = oarlock(server, "doctor", "-o", "json", *args)
    findings = json.loads(done.stdout or done.stderr)
    assert done.returncode == any(finding["level"] == "problem" for finding in findings)
    return [f"{f['level']} {' '.join(f['jobs'])} {f['message']} {f['advice']}" for f in findings]


def says(lines, level, *phrases):
    return any(line.startswith(level) and all(p in line for p in phrases) for line in lines)


def read(server, *what):
    return yaml.safe_load(server.kubectl("get", *what, "-o", "yaml").stdout)


@pytest.fixture
def server(tmp_path):
    with ApiServer(tmp_path) as started:
        started.kubectl("apply", "-f", "-", input=f"{UPSTREAM}---\n{to_yaml(upstreams_crds())}")
        started.wait_for_crds()
        yield started


def test_it_guides_a_switch_that_only_adds_and_the_way_back(server):
    tenant = Tenant(server)
    for name in ("workers-only-first-done", "worker-deleted-in-gap", "tfjob-custom-role"):
        Recorded(name).restore(tenant)
    tenant.create(kubeflow_job("XGBoostJob", "headless", {"Worker": role(container="xgboost")}))
    tenant.create(pytorch_job("no-worker", workers=0, spec={"elasticPolicy": {"maxRestarts": 3}}))
    tenant.create(kubeflow_job("PyTorchJob", "zero", {"Master": 0, "Worker": 1}))
    server.kubectl("apply", "-f", "-", input=WEBHOOK)
    everything = "pytorchjobs,tfjobs,xgboostjobs,pods,deployments,crds", "-A"
    stored = read(server, *everything)

    assert "may have stopped since" in tenant.oarlock("get").stderr
    before = doctor(server)
    assert says(before, "ok", "Kubernetes 1.")
    assert says(before, "problem", "mpijobs.kubeflow.org has the version v2beta1")
    assert says(before, "note", "PyTorchJob", "would prune status.oarlock")
    assert says(before, "note", "scale deployment/training-operator --replicas=0")
    assert says(before, "note", "will refuse jobs once its operator has stopped")
    assert says(
        before,
        "note",
        "--gang-scheduler-name=volcano --arg=--pytorch-init-container-image=mirror.example/alpine",
    )
    assert says(before, "problem", f"{tenant.namespace}/xgboostjob/headless", "needs a Master")
    assert says(before, "warning", "pytorchjob/t-workers", "decide its success")
    assert says(before, "warning", "pytorchjob/g-del", "restarted at once")
    assert says(before, "warning", "tfjob/b-tf-role", "Tensorboard")
    assert says(before, "note", "docker.io/library/alpine:3.10")
    assert read(server, *everything) == stored

    theirs = [("namespace", "kubeflow"), ("clusterrole", "kubeflow-training-edit")]
    theirs.append(("crd", "mpijobs.kubeflow.org"))
    kept = [read(server, *what) for what in theirs]
    refusal = Operator(server, "--enable-scheme=mpijob", opt_in=()).last_words()
    assert "serves v2beta1, for another controller" in refusal
    kinds = "--enable-scheme=pytorchjob,tfjob,xgboostjob"
    mirror = "--arg=--pytorch-init-container-image=mirror.example/alpine"
    options = "--image=registry.example/x", kinds, mirror
    printed = oarlock(server, "manifests", *options).stdout
    server.kubectl("apply", "-f", "-", input=printed)
    assert [read(server, *what) for what in theirs] == kept
    widening = "-l", "app.kubernetes.io/name=oarlock,rbac.authorization.k8s.io/aggregate-to-edit"
    assert read(server, "clusterroles", *widening)["items"] == []

    after = doctor(server)
    assert says(after, "ok", "installed for PyTorchJob, TFJob, XGBoostJob")
    assert says(after, "problem", "beside Oarlock")
    assert says(after, "problem", "kubeflow/oarlock has no ready pod")
    assert says(after, "note", "mirror.example/alpine, which no node lists")
    assert not says(after, "", "RBAC")

    server.kubectl("-n", "kubeflow", "scale", "deployment/training-operator", "--replicas=0")
    server.kubectl("delete", "clusterrolebinding", "oarlock")
    neglected = doctor(server)
    assert says(neglected, "problem", "has no operator, so it refuses every new job")
    assert says(neglected, "problem", "cannot start without", "create, patch, delete pods")

    leaving = doctor(server, "--leaving")
    assert says(leaving, "problem", "pytorchjob/no-worker", "crashes Training Operator")
    assert says(leaving, "problem", "pytorchjob/zero", "remove the role")
    shown = oarlock(server, "doctor", "--leaving").stdout
    assert "2 problems" in shown


def test_it_says_when_kueue_needs_the_jobset_crd(server):
    def install(*crds):
        server.kubectl("apply", "-f", "-", input=to_yaml(crds))
        server.wait_for_crds()
        return says(doctor(server), "problem", "Kueue watches JobSets")

    assert not install(*manifests(image=None, kinds=[kind_named("trainjob")]))
    assert install(definition(WORKLOADS[0], {}))
    assert not install(*manifests(image=None, kinds=[kind_named("jobset")]))
