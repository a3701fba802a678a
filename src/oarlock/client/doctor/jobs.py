"""Every job of every kind: what the switch does to it, or what the way back does."""

import time
from collections.abc import Iterator
from dataclasses import replace

from oarlock.client.cluster.connection import address
from oarlock.kinds.kind import Kind, Workload
from oarlock.kinds.registry import state_of
from oarlock.lifecycle.rules import decide
from oarlock.model.cluster import ClusterConfig
from oarlock.model.job import CleanPodPolicy, Job, Json, Response
from oarlock.model.observation import Observation, Pod
from oarlock.model.podspec import every_container
from oarlock.model.problem import InvalidJob
from oarlock.model.record import UnreadableRecord
from oarlock.model.settings import PREFIX
from oarlock.model.state import State
from oarlock.model.text import counted, one_line
from oarlock.pods.build import Builder
from oarlock.pods.observe import observe
from .survey import Level, Survey, Verdict

TOPIC = "Jobs"
_RENEW = "After the way back, suspend and resume it to give it upstream's pods."


def check_jobs(found: Survey, leaving: bool) -> Iterator[Verdict]:
    images: list[Verdict] = []
    troubled = False
    for kind, manifest in found.jobs:
        if kind.manager(manifest) or (leaving and kind not in found.served):
            continue
        name = f"{manifest['metadata']['namespace']}/{address(manifest)}"
        for verdict in _check(found, kind, manifest, leaving):
            if verdict.topic == TOPIC:
                troubled = True
                yield replace(verdict, message=one_line(verdict.message, 600), jobs=(name,))
            else:
                images.append(verdict)
    if not troubled:
        yield Verdict(Level.OK, TOPIC, f"Checked {counted(len(found.jobs), 'job')}.")
    yield from images


def _check(found: Survey, kind: Kind, manifest: Json, leaving: bool) -> Iterator[Verdict]:
    if leaving:
        # Upstream loads finished jobs too.
        for hazard in kind.upstream_hazards(manifest):
            level = Level.WARNING if hazard.warning else Level.PROBLEM
            yield Verdict(level, TOPIC, f"{hazard}.", "Do so before the way back.")
    try:
        state = state_of(kind, manifest) or State(foreign=not found.ours)
    except UnreadableRecord as error:
        yield Verdict(Level.PROBLEM, TOPIC, f"It is left alone: {error}.")
        return
    if state.phase.final:
        return
    pods = [observe(kind, pod) for pod in found.pods.get(manifest["metadata"]["uid"], ())]
    if leaving:
        yield from _left_behind(manifest, state, pods)
        return
    namespace = manifest["metadata"]["namespace"]
    defaults = found.flags.defaults if found.flags else None
    others = [o for o in found.referenced if o["metadata"].get("namespace") in (None, namespace)]
    try:
        workload = kind.load(manifest, defaults, others, strict=False)
    except InvalidJob as error:
        effect = "Its pods run on, but none is replaced" if pods else "It cannot start"
        yield Verdict(Level.PROBLEM, TOPIC, f"{effect}: {error}.", "Edit the job, or delete it.")
        return
    for problem in workload.warnings:
        yield Verdict(Level.WARNING, TOPIC, f"{problem}.")
    if state.foreign and pods:
        yield from _at_the_switch(workload.job, state, pods)
    if state.foreign or state.adopted_at is not None:
        yield from _from_the_next_attempt(workload.job)
    yield from _images(found, workload)


def _at_the_switch(job: Job, state: State, pods: list[Pod]) -> Iterator[Verdict]:
    """A warning if the operator's first decision would end or restart the job."""
    after = decide(job, state, Observation(pods, live=True), time.time()).state
    if after.phase.final or after.restarts > state.restarts:
        what = f"marked {after.phase}" if after.phase.final else "restarted"
        yield Verdict(Level.WARNING, TOPIC, f"It will be {what} at once. {after.message}")


def _from_the_next_attempt(job: Job) -> Iterator[Verdict]:
    def later(change: str, advice: str) -> Verdict:
        return Verdict(Level.WARNING, TOPIC, f"From its next start, {change}.", advice)

    if not job.upstream_terms:
        return
    if job.as_adopted.succeeds_when != job.succeeds_when:
        advice = "If the others must finish too, give it a long oarlock/finish-grace."
        yield later("other replicas than upstream's decide its success", advice)
    if job.cleanup is CleanPodPolicy.STOP and any(role.is_server for role in job.roles.values()):
        advice = "To keep them running, write runPolicy.cleanPodPolicy: None."
        yield later("its servers and idle workers are stopped when it ends", advice)
    restarts = any(rule.response is Response.RESTART_GROUP for rule in job.policy_rules)
    if restarts and len(job.replicas) > 1:
        advice = "To restart only the failed pod, annotate it oarlock/restart-scope: replica."
        yield Verdict(Level.NOTE, TOPIC, "A crash will restart all of its replicas.", advice)


def _images(found: Survey, workload: Workload) -> Iterator[Verdict]:
    builder = Builder(workload, found.flags.config if found.flags else ClusterConfig())
    for role in workload.job.roles.values():
        own = {container["image"] for container in every_container(role.template["spec"])}
        for replica in role.members[-1:]:
            for container in every_container(builder.pod(replica, attempt=0)["spec"]):
                if (image := container["image"]) in own:
                    continue
                if image in found.images_on_nodes:
                    yield Verdict(Level.OK, "Images", f"Pods will need {image}, which a node has.")
                    continue
                advice = (
                    "If the nodes cannot pull it, name a mirror, or `own` for the job's image:"
                    " see Images in docs/operator.md."
                )
                message = f"Pods will need {image}, which no node lists."
                yield Verdict(Level.NOTE, "Images", message, advice)


def _left_behind(manifest: Json, state: State, pods: list[Pod]) -> Iterator[Verdict]:
    ours = [pod for pod in pods if pod.alive and not pod.foreign]
    if any(pod.held for pod in ours):
        message = "It has pods that wait for their peers, and only Oarlock releases them."
        yield Verdict(Level.PROBLEM, TOPIC, message, "Wait until it runs, or suspend it.")
    elif ours:
        message = "Its pods are Oarlock's: the kubelet restarts none, and upstream no whole group."
        yield Verdict(Level.WARNING, TOPIC, message, _RENEW)
    if state.retries:
        yield Verdict(Level.NOTE, TOPIC, "The retries that it has spent will be forgotten.")
    annotations = manifest["metadata"].get("annotations") or {}
    if annotations.get(f"{PREFIX}suspend") == "true":
        message = f"It is suspended by {PREFIX}suspend, so upstream may start it."
        yield Verdict(Level.PROBLEM, TOPIC, message, "Resume it, or delete it.")
    elif settings := sorted(key for key in annotations if key.startswith(PREFIX)):
        yield Verdict(Level.WARNING, TOPIC, f"Upstream ignores its {', '.join(settings)}.")
