"""A namespace of one's own on a real API server, and a stand-in for the kubelet that it lacks."""

import json
import re
import time
import uuid

import requests

from oarlock.kinds.owned import pod_groups
from oarlock.kinds.registry import KINDS, kind_of
from oarlock.kube.resources import BUILT_IN, Resource
from oarlock.model.text import format_time
from tests.support import forked
from tests.support.waiting import eventually

_RESOURCES = {
    **{each.plural: each for each in BUILT_IN.values()},
    **{kind.plural: kind.resource for kind in reversed(KINDS)},
    **{kind.title: kind.resource for kind in KINDS},
    **{other.plural: other for kind in KINDS for other in kind.reads},
    "podgroups": pod_groups("volcano").resource,
    "plugin-podgroups": pod_groups("scheduler-plugins").resource,
    "namespaces": Resource("", "v1", "namespaces", "Namespace", namespaced=False),
    "resourcequotas": Resource("", "v1", "resourcequotas", "ResourceQuota"),
}
_OF_PODS = re.compile("Successful|FailedCreate|ExitedWithCode")


class Tenant:
    """A job is named by its manifest. Everything else is named by plural and name."""

    def __init__(self, server, operator=None):
        self.server, self.operator = server, operator
        self.namespace = f"test-{uuid.uuid4().hex[:8]}"
        self._http = requests.Session()
        self._http.trust_env = False
        self._http.verify = str(server.ca_file)
        self._http.headers["Authorization"] = f"Bearer {server.token}"
        self.create({"kind": "Namespace", "metadata": {"name": self.namespace}})

    def request(self, method, plural, name=None, part=None, **options):
        path = _RESOURCES[plural].path(self.namespace, name, part)
        return self._http.request(method, self.server.url + path, timeout=60, **options)

    def create(self, body):
        plural = next(name for name, each in _RESOURCES.items() if each.kind == body["kind"])
        if "apiVersion" in body and (kind := kind_of(body)):
            plural = kind.title  # Two versions may share a plural.
        return _checked(self.request("POST", plural, json=body))

    def get(self, plural, name):
        reply = self.request("GET", plural, name)
        return None if reply.status_code == 404 else _checked(reply)

    def list(self, plural, labels=None):
        items = _checked(self.request("GET", plural, params={"labelSelector": labels}))["items"]
        return {each["metadata"]["name"]: each for each in items}

    def patch(self, plural, name, body, part=None):
        headers = {"Content-Type": "application/merge-patch+json"}
        return _checked(self.request("PATCH", plural, name, part, json=body, headers=headers))

    def delete(self, plural, name, grace=None):
        return _checked(self.request("DELETE", plural, name, params={"gracePeriodSeconds": grace}))

    def kubectl(self, *args, **options):
        return self.server.kubectl("--namespace", self.namespace, *args, **options)

    def add_webhook(self, name, plural, **fields):
        """Has the server call a webhook for each new object of this plural in the namespace."""
        rule = {"operations": ["CREATE"], "resources": [plural]}
        hook = {
            "name": name,
            "admissionReviewVersions": ["v1"],
            "rules": [rule | {"apiGroups": [""], "apiVersions": ["v1"]}],
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": self.namespace}},
            "sideEffects": "None",
            "timeoutSeconds": 30,
        }
        configuration = {
            "apiVersion": "admissionregistration.k8s.io/v1",
            "kind": "ValidatingWebhookConfiguration",
            "metadata": {"name": self.namespace},
            "webhooks": [hook | fields],
        }
        self.kubectl("create", "-f", "-", input=json.dumps(configuration))

    def oarlock(self, command, *args, **options):
        return forked.run(command, "-n", self.namespace, *args, env=self.server.env, **options)

    def edit(self, job, patch):
        return self.patch(kind_of(job).title, job["metadata"]["name"], patch)

    def status(self, job):
        return self.get(kind_of(job).title, job["metadata"]["name"]).get("status", {})

    def wait(self, job, timeout=30, saying="", **expected):
        """Wait until `status.oarlock` has these values and says that. Returns the whole status."""
        __tracebackhide__ = True

        def reached():
            status = self.status(job)
            ours = status.get("oarlock", {})
            matches = expected.items() <= ours.items() and saying in ours.get("message", "")
            if not matches and ours.get("phase") in ("Succeeded", "Failed"):
                raise RuntimeError(f"the job has ended otherwise: {ours}")
            assert matches, ours
            return status

        return eventually(reached, timeout, interval=0.1)

    def pods(self, job, count=None, attempt=None):
        """The job's pods by name, once there are `count` of them."""
        labels = f"{kind_of(job).job_label}={job['metadata']['name']}"
        labels += "" if attempt is None else f",oarlock/attempt={attempt}"
        if count is not None:
            eventually(lambda: len(self.list("pods", labels)) == count)
        return self.list("pods", labels)

    def log(self, pod):
        return self.request("GET", "pods", pod, "log").text

    def events(self, job, of_pods=False):
        """The reasons of the job's events, oldest first: those on its pods, or the others."""
        events = self.list("events").values()
        events = [event for event in events if bool(_OF_PODS.match(event["reason"])) == of_pods]
        name = job["metadata"]["name"]
        return [each["reason"] for each in events if each["involvedObject"]["name"] == name]

    # The kubelet's part. A pod that is bound to a node stays, terminating, until it is removed.

    def bind(self, pod, node="node-0"):
        binding = {"metadata": {"name": pod}, "target": {"name": node}}
        _checked(self.request("POST", "pods", pod, "binding", json=binding))

    def start(self, *pods, address="10.0.0.7"):
        for pod in pods:
            running = {"running": {"startedAt": format_time(time.time())}}
            self._report(pod, "Running", running, podIP=address, podIPs=[{"ip": address}])

    def finish(self, *pods, code=0, log="", reason="Error"):
        ended = {"exitCode": code, "finishedAt": format_time(time.time()), "message": log}
        ended["reason"] = reason if code else "Completed"
        for pod in pods:
            self._report(pod, "Failed" if code else "Succeeded", {"terminated": ended})

    def _report(self, pod, phase, state, **more):
        spec = eventually(lambda: self.get("pods", pod))["spec"]
        containers = [
            {
                "name": each["name"],
                "image": each["image"],
                "state": state,
                "ready": "running" in state,
            }
            for each in spec["containers"]
        ]
        status = {"phase": phase, "containerStatuses": containers, **more}
        self.patch("pods", pod, {"status": status}, "status")


def _checked(reply):
    assert reply.ok, reply.text
    return reply.json()
