"""The claims of a job whose replicas each keep their results on their own.

A claim follows its replica to each new pod. If that would tie the replica to a lost node, it gets
another, and the old one stays with the job. All that is known of a claim is written on it.
"""

import asyncio
import time
from collections.abc import Collection
from contextlib import aclosing, suppress
from typing import NamedTuple

from oarlock.kube.api import Api
from oarlock.kube.errors import AlreadyExists, ApiError, Conflict, Forbidden, KubeError
from oarlock.kube.resources import CONFIG_MAPS, PODS, PVCS
from oarlock.model import results
from oarlock.model.archive import WHOLE_LOG, Entry, config_map_name
from oarlock.model.cause import Cause
from oarlock.model.job import RESTARTS, CleanPodPolicy, Job, Json, Trigger
from oarlock.model.log_lines import StampedLine, marked_attempt
from oarlock.model.observation import Pod
from oarlock.model.podspec import new_object
from oarlock.model.replica import Replica
from oarlock.model.results import JOB_LABEL, NODE_ANNOTATION, REPLICA_LABEL
from oarlock.model.state import State
from .batches import Refused
from .evidence import ArchiveWriter
from .watches import JobKey, Watches

# A longer log is worth its claim. Sixteen of these fit in the archive.
SHORT_LOG_BYTES = 24 * 1024
# A disk whose node was deleted may serve another node of its zone, which an autoscaler can add.
WAIT_FOR_NODE = 300.0

_TIED = ("volume node affinity", "PersistentVolume's node affinity", "VolumeBinding", "nodeinfo")
_REMEDY = "Apply `oarlock manifests` again, or submit the job with --results CLAIM"


class _Claim(NamedTuple):
    number: int
    body: Json

    @property
    def name(self) -> str:
        return str(self.body["metadata"]["name"])

    @property
    def node(self) -> str | None:
        annotations: dict[str, str] = self.body["metadata"].get("annotations", {})
        return annotations.get(NODE_ANNOTATION)


class OwnClaims:
    def __init__(
        self, api: Api, watches: Watches, key: JobKey, job: Job, archive: ArchiveWriter
    ) -> None:
        self._api, self._watches, self._key, self._job = api, watches, key, job
        self._archive = archive
        # The UIDs of the pods whose node is written on their claim.
        self._noted: set[str] = set()
        # When `sync` has more to do, if nothing changes before.
        self.check_at: float | None = None

    async def attach(self, state: State, pod: Json, replica: Replica) -> None:
        """Give a pod that is about to be created its replica's claim. Raises Refused."""
        if not (volume := results.code_volume(pod["spec"])):
            return
        try:
            claim = (await self._latest(replica)).get(replica)
            is_usable = claim and "deletionTimestamp" not in claim.body["metadata"]
            if not claim or not is_usable or self._is_unreachable(claim.node, state):
                name = await self._create(replica, claim.number + 1 if claim else 0)
            else:
                name = claim.name
        except ApiError as error:
            if isinstance(error, Forbidden) and " cannot " in error.message:
                lack = "the operator may not manage PersistentVolumeClaims, which its results need"
                raise Refused(Cause.REFUSED, f"{lack}. {_REMEDY}") from None
            raise Refused.by_server(error, "claim for results", "") from None
        volume["persistentVolumeClaim"] = {"claimName": name}

    async def sync(self, state: State, pods: Collection[Pod]) -> None:
        self.check_at = None
        with suppress(Forbidden):  # `attach` reports it.
            if state.phase.final:
                await self._release(state)
                return
            placed = [pod for pod in pods if pod.node and pod.uid not in self._noted]
            tied = [pod for pod in pods if self._is_tied(pod)]
            claims = await self._latest() if placed or tied else {}
            for pod in placed:
                await self._note_node(claims.get(pod.replica), pod)
            for pod in tied:
                if claim := claims.get(pod.replica):
                    await self._free(pod, claim, state)

    async def _claims(self, replica: Replica | None = None) -> list[tuple[Replica, _Claim]]:
        labels = f"{JOB_LABEL}={self._job.uid},{REPLICA_LABEL}" + (f"={replica}" if replica else "")
        found = []
        for body in await self._api.list(PVCS, self._job.namespace, labels=labels):
            owner = Replica.parse(body["metadata"]["labels"][REPLICA_LABEL])
            number = body["metadata"]["name"].removeprefix(results.own_claim_name(self._job, owner))
            found.append((owner, _Claim(int(number[1:]) if number[1:].isdecimal() else 0, body)))
        return sorted(found, key=lambda pair: pair[1].number)

    async def _latest(self, replica: Replica | None = None) -> dict[Replica, _Claim]:
        return dict(await self._claims(replica))

    async def _create(self, replica: Replica, number: int) -> str:
        job, kind = self._job, self._key.kind
        name = results.own_claim_name(job, replica, number)
        size = {"requests": {"storage": job.settings.results_size}}
        spec = {"accessModes": ["ReadWriteOnce"], "resources": size}
        claim = new_object("v1", PVCS.kind, name, spec=spec)
        owner = {
            "apiVersion": kind.api_version,
            "kind": kind.name,
            "name": job.name,
            "uid": job.uid,
        }
        labels = {JOB_LABEL: job.uid, REPLICA_LABEL: str(replica)}
        claim["metadata"] |= {"labels": labels, "ownerReferences": [owner]}
        with suppress(AlreadyExists):
            await self._api.create(PVCS, job.namespace, claim)
        return name

    async def _note_node(self, claim: _Claim | None, pod: Pod) -> None:
        if claim and claim.node != pod.node and not pod.deletion_deadline:
            claim.body["metadata"].setdefault("annotations", {})[NODE_ANNOTATION] = pod.node
            try:
                await self._api.replace(PVCS, self._job.namespace, claim.name, claim.body)
            except Conflict:
                self.check_at = time.time() + 1
                return
        self._noted.add(pod.uid)

    def _is_unreachable(self, node: str | None, state: State) -> bool:
        if self._watches.sees_nodes:
            return bool((health := self._watches.node(node)) and health.unreachable_at)
        end = state.last_end
        return bool(node and end and (end.cause, end.node) == (Cause.NODE_UNREACHABLE, node))

    def _is_tied(self, pod: Pod) -> bool:
        """Whether no node can take the pod, and some only for want of its volume."""
        why = pod.obstacle.detail if pod.obstacle else ""
        return not (pod.node or pod.deletion_deadline) and any(sign in why for sign in _TIED)

    async def _free(self, pod: Pod, claim: _Claim, state: State) -> None:
        """Replace a pod that waits for a node which is lost, if its job would make it again."""
        rules = (rule for rule in self._job.policy_rules if rule.role == pod.replica.role)
        answer = next((rule.response for rule in rules if Trigger.DELETED in rule.triggers), None)
        if answer not in RESTARTS or not claim.node:
            return
        is_gone = self._watches.sees_nodes and not self._watches.node(claim.node)
        has_waited = pod.created_at + WAIT_FOR_NODE <= time.time()
        if self._is_unreachable(claim.node, state) or (is_gone and has_waited):
            await self._api.delete(PODS, self._job.namespace, pod.name, uid=pod.uid)
            await self._create(pod.replica, claim.number + 1)
        else:
            self.check_at = time.time() + WAIT_FOR_NODE / 10

    async def _release(self, state: State) -> None:
        """Delete the claims that hold nothing new, with the pods that would keep them."""
        job, kind = self._job, self._key.kind
        if not (claims := await self._claims()):
            return
        listed = await self._api.list(PODS, job.namespace, labels=f"{kind.job_label}={job.name}")
        volumes = ((results.code_volume(pod["spec"]) or {}, pod) for pod in listed)
        users = {v.get("persistentVolumeClaim", {}).get("claimName"): pod for v, pod in volumes}
        blamed = state.last_end.replica if state.last_end else None
        empty: list[tuple[_Claim, Json, Entry]] = []
        for replica, claim in claims:
            pod = users.get(claim.name)
            if claim.body["status"].get("phase") == "Pending" and not pod:
                await self._delete(claim.body)
            is_evidence = replica == blamed or job.cleanup is CleanPodPolicy.NONE
            if not pod or is_evidence or not _made_nothing(pod):
                continue
            if log := await self._short_log(pod, replica, state):
                empty.append((claim, pod, log))
        if not empty:
            return
        await self._archive.add([log for _, _, log in empty])
        with suppress(KubeError):
            stored = await self._api.get(
                CONFIG_MAPS, job.namespace, config_map_name(job.name, job.uid)
            )
            for claim, pod, log in empty:
                if log.key in stored["data"]:
                    await self._delete(claim.body)
                    await self._delete(pod)

    async def _short_log(self, pod: Json, replica: Replica, state: State) -> Entry | None:
        """All that the pod printed, unless that is long, or of several attempts."""
        container = self._key.kind.main_containers(pod["spec"])[0]
        stream = self._api.logs(
            self._job.namespace, pod["metadata"]["name"], container, timestamps=True
        )
        lines, size = [], 0
        with suppress(KubeError, TimeoutError):
            async with asyncio.timeout(5), aclosing(stream):
                async for raw in stream:
                    line = StampedLine.parse(raw)
                    size += len(raw)
                    if not line or size > SHORT_LOG_BYTES or marked_attempt(line.text) is not None:
                        return None
                    lines.append(str(line))
            return Entry(WHOLE_LOG, state.attempt_of(replica), str(replica), "\n".join(lines))
        return None

    async def _delete(self, body: Json) -> None:
        metadata = body["metadata"]
        resource = PODS if body["kind"] == "Pod" else PVCS
        await self._api.delete(resource, self._job.namespace, metadata["name"], uid=metadata["uid"])


def _made_nothing(pod: Json) -> bool:
    """Whether its folder holds no new file, and no log but the pod's own."""
    is_over = pod["status"].get("phase") in ("Succeeded", "Failed")
    said = (results.split_message(text)[1] for text in results.termination_messages(pod))
    restarts = sum(each["restartCount"] for each in pod["status"].get("containerStatuses", ()))
    return is_over and not restarts and any(m and (m.files, m.logs) == (0, 1) for m in said)
