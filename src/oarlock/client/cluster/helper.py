"""A shell on a claim: in a running container, or in a short-lived helper pod.

A helper belongs to a Kubernetes Job whose deadline the client keeps moving. So Kubernetes removes
it within a minute of the client's death, even if it never started.
"""

import asyncio
import time
from collections.abc import AsyncGenerator, AsyncIterable, AsyncIterator, Sequence
from contextlib import aclosing, asynccontextmanager, suppress
from dataclasses import dataclass
from typing import NamedTuple

from oarlock.client.errors import ClusterError
from oarlock.client.files.shell import ENOUGH, ERROR_BYTES, Shell
from oarlock.client.files.transfer import Cut, Tally
from oarlock.kube.api import Api
from oarlock.kube.errors import Forbidden, Invalid, KubeError, NotFound, Overloaded, Unreachable
from oarlock.kube.exec import STDOUT, NotStarted
from oarlock.kube.resources import BATCH_JOBS, EVENTS, PODS, PVCS
from oarlock.model.job import Json
from oarlock.model.text import one_line
from .storage import why_unbound

LABEL = "oarlock/helper"
MOUNT_PATH = "/volume"
LEASE_SECONDS = 45
# How long a helper may have a reason not to start. An image may take several times that to pull.
PATIENCE = 120.0

_CONTAINER = "files"
_QUIET_SECONDS = 3.0
_HOPELESS = ("ErrImagePull", "ImagePullBackOff", "InvalidImageName", "CreateContainerConfigError")
_RESOURCES = {
    "requests": {"cpu": "100m", "memory": "64Mi"},
    "limits": {"cpu": "2", "memory": "512Mi"},
}
_CORDONED = {"key": "node.kubernetes.io/unschedulable", "operator": "Exists"}
# What decides whether a pod can pull its image, read the files and be where the volume is.
_COPIED = ("securityContext", "imagePullSecrets", "serviceAccountName", "tolerations")


class Container(NamedTuple):
    namespace: str
    pod: str
    name: str


class PodShell(Shell):
    def __init__(self, api: Api, container: Container, path: str, title: str) -> None:
        super().__init__(path, title)
        self._api, self._container = api, container

    async def _execute(
        self, argv: Sequence[str], feed: AsyncIterable[bytes] | None
    ) -> AsyncGenerator[bytes, None]:
        errors = b""
        has_enough = False

        async def while_wanted(source: AsyncIterable[bytes]) -> AsyncGenerator[bytes, None]:
            async for data in source:
                if has_enough:
                    return
                yield data

        try:
            async with self._api.exec(*self._container, argv, stdin=bool(feed)) as execution:
                if feed and not execution.can_close_input:
                    raise ClusterError("copying files needs Kubernetes 1.30 or later")
                async with aclosing(execution.output(feed and while_wanted(feed))) as output:
                    async for stream, data in output:
                        if stream == STDOUT:
                            yield data
                        else:
                            has_enough = has_enough or ENOUGH in data
                            errors += data if len(errors) < ERROR_BYTES else b""
        except (Unreachable, NotStarted, NotFound, Invalid, Overloaded) as error:
            raise Cut(f"{self.title}: {error}") from None
        if execution.exit_code > 128:
            raise Cut(f"{self.title}: the container was stopped")
        self._check(execution.exit_code, errors)


@dataclass(frozen=True)
class Helper:
    api: Api
    namespace: str
    claim: str
    # The pod and the container whose image, user and tolerations it takes.
    like: tuple[Json, Json]
    writes: bool = False
    patience: float = PATIENCE

    @asynccontextmanager
    async def running(self, tally: Tally) -> AsyncIterator[Container]:
        """Raises ClusterError if it cannot start."""
        claim = await self._read_claim()
        body = await self._body(claim)
        began = time.monotonic()
        try:
            job = await self.api.create(BATCH_JOBS, self.namespace, body)
        except Forbidden as denial:
            need = f"reaching the claim {self.claim} takes a short-lived Job, but {denial.message}"
            raise Forbidden(denial.status, denial.reason, need) from None
        name, uid = job["metadata"]["name"], job["metadata"]["uid"]
        renewing = asyncio.create_task(self._renew(name, began))
        try:
            yield Container(self.namespace, await self._started(uid, tally), _CONTAINER)
        finally:
            renewing.cancel()
            with suppress(KubeError):  # Its deadline then removes it.
                await self.api.delete(BATCH_JOBS, self.namespace, name, uid=uid)

    async def _read_claim(self) -> Json | None:
        try:
            return await self.api.get(PVCS, self.namespace, self.claim)
        except Forbidden:
            return None
        except NotFound:
            lack = f'there is no PersistentVolumeClaim "{self.claim}" in namespace {self.namespace}'
            raise ClusterError(f"{lack}: see `kubectl get pvc -n {self.namespace}`") from None

    async def _body(self, claim: Json | None) -> Json:
        model, main = self.like
        container: Json = {
            **{key: main[key] for key in ("image", "securityContext") if key in main},
            "name": _CONTAINER,
            "imagePullPolicy": "IfNotPresent",
            "command": ["sh", "-c", "trap exit TERM; sleep 2000000 & wait"],
            # NVIDIA's images would otherwise see every GPU of the node.
            "env": [{"name": "NVIDIA_VISIBLE_DEVICES", "value": "void"}],
            "resources": _RESOURCES,
            "volumeMounts": [{"name": "volume", "mountPath": MOUNT_PATH}],
        }
        source = {"claimName": self.claim, "readOnly": not self.writes}
        spec: Json = {
            **{key: model[key] for key in _COPIED if key in model},
            "containers": [container],
            "volumes": [{"name": "volume", "persistentVolumeClaim": source}],
            "restartPolicy": "Never",
            "terminationGracePeriodSeconds": 1,
            "automountServiceAccountToken": False,
        }
        if not claim or "ReadWriteMany" not in claim["spec"]["accessModes"]:
            await self._join_users(spec)
        labels = {LABEL: "true", "sidecar.istio.io/inject": "false"}
        return {
            "apiVersion": BATCH_JOBS.api_version,
            "kind": BATCH_JOBS.kind,
            "metadata": {"generateName": "oarlock-files-", "labels": labels},
            "spec": {
                "backoffLimit": 0,
                "activeDeadlineSeconds": LEASE_SECONDS,
                "ttlSecondsAfterFinished": 0,
                "template": {"metadata": {"labels": labels}, "spec": spec},
            },
        }

    async def _join_users(self, spec: Json) -> None:
        """A ReadWriteOnce volume serves only the node that has it now."""
        live = "status.phase!=Succeeded,status.phase!=Failed"
        async for page in self.api.pages(PODS, self.namespace, fields=live):
            for other in (pod["spec"] for pod in page["items"]):
                if other.get("nodeName") and self.claim in claims_of(other):
                    node = {"key": "metadata.name", "operator": "In", "values": [other["nodeName"]]}
                    terms = {"nodeSelectorTerms": [{"matchFields": [node]}]}
                    required = {"requiredDuringSchedulingIgnoredDuringExecution": terms}
                    spec["affinity"] = {"nodeAffinity": required}
                    spec["tolerations"] = [*other.get("tolerations", ()), _CORDONED]

    async def _renew(self, name: str, began: float) -> None:
        while True:
            await asyncio.sleep(LEASE_SECONDS / 4)
            deadline = {"activeDeadlineSeconds": round(time.monotonic() - began + LEASE_SECONDS)}
            with suppress(KubeError):
                await self.api.patch(BATCH_JOBS, self.namespace, name, {"spec": deadline})

    async def _started(self, job_uid: str, tally: Tally) -> str:
        """Returns the pod's name."""
        began = time.monotonic()
        told = ""
        while True:
            pods = await self.api.list(PODS, self.namespace, labels=f"controller-uid={job_uid}")
            pod = next(iter(pods), None)
            if pod and pod["status"].get("phase") == "Running":
                return str(pod["metadata"]["name"])
            waited = time.monotonic() - began
            if waited < _QUIET_SECONDS:
                await asyncio.sleep(0.1)
                continue
            why, is_hopeless = await self._obstacle(job_uid, pod)
            if is_hopeless or waited > self.patience * (1 if why else 8):
                why = why or "it took too long"
                raise ClusterError(f"no pod could start on the claim {self.claim}. {why}")
            if told != (news := f"waiting for a pod on the claim {self.claim}. {why}".strip()):
                tally.tell(told := news)
            await asyncio.sleep(0.5)

    async def _obstacle(self, job_uid: str, pod: Json | None) -> tuple[str, bool]:
        """Why the pod has not started, if anything says, and whether waiting cannot help."""
        status = pod["status"] if pod else {}
        for state in (each["state"] for each in status.get("containerStatuses", ())):
            trouble = state.get("terminated") or state.get("waiting", {})
            if "terminated" in state or trouble.get("reason") in _HOPELESS:
                return one_line(f"{trouble.get('reason')}: {trouble.get('message', '')}"), True
        if (claim := await self._read_claim()) and (why := await why_unbound(self.api, claim)):
            return why, False
        about = f"type=Warning,involvedObject.uid={pod['metadata']['uid'] if pod else job_uid}"
        with suppress(Forbidden):
            for event in reversed(await self.api.list(EVENTS, self.namespace, fields=about)):
                said = one_line(event.get("message", ""))
                is_over = (
                    event.get("reason") == "FailedScheduling" and pod and "nodeName" in pod["spec"]
                )
                if not is_over:
                    return said, status.get("phase") == "Failed" or (
                        not pod and "quota" not in said
                    )
        return ("", False) if pod else ("Its Job has made no pod.", False)


def claims_of(pod_spec: Json) -> list[str]:
    sources = (volume.get("persistentVolumeClaim") for volume in pod_spec.get("volumes", ()))
    return [source["claimName"] for source in sources if source]
