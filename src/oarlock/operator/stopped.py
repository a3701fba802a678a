"""A container that the kubelet stops may exit with 0, and its pod's status then shows a success.

An agent says when it was told to stop. Without one, only the kubelet's event does.
"""

from collections.abc import Collection, Iterable
from dataclasses import replace
from sys import intern
from typing import NamedTuple

from oarlock.agent import protocol
from oarlock.model.agent import Agent
from oarlock.model.job import Json, Role
from oarlock.model.observation import STOPPED, Pod, Stage
from oarlock.model.text import parse_time
from oarlock.pods.observe import is_about_storage


class Killing(NamedTuple):
    namespace: str
    pod_name: str
    container: str
    at: float
    # Otherwise a probe or a hook of this container has failed.
    with_its_pod: bool


def read_killing(event: Json) -> Killing:
    pod = event["involvedObject"]
    return Killing(
        intern(pod.get("namespace", "")),
        pod.get("name", ""),
        intern(pod.get("fieldPath", "").partition("{")[2].rstrip("}")),
        parse_time(event.get("firstTimestamp")) or 0.0,
        event.get("message", "").startswith("Stopping container"),
    )


def containers_in_doubt(role: Role, agent: Agent | None) -> set[str]:
    """The main containers, but for one whose agent saw the command end by itself.

    A probe that is running at a container's exit fails with it, which can bring a `Killing` event
    too. Only a preStop hook can stop a command without its agent's knowledge.
    """
    container = role.main_container(role.template["spec"])
    finished = agent and agent.report.phase == protocol.LEAVING and not agent.report.stopped_by
    if finished and not (container.get("lifecycle") or {}).get("preStop"):
        return set(role.main_containers) - {container["name"]}
    return set(role.main_containers)


def with_killings(pod: Pod, main_containers: Collection[str], killings: Iterable[Killing]) -> Pod:
    end = pod.exit
    # After a restart by the kubelet, an event may be about an earlier run.
    if pod.stage is not Stage.SUCCEEDED or not end or pod.container_restarts:
        return pod
    # A pod that is evicted or deleted has a better explanation, once it has settled.
    has_no_excuse = pod.settled and not (pod.disruption or pod.deletion_deadline or pod.stopped)
    for killing in killings:
        in_time = killing.container in main_containers and killing.at <= (end.at or 0)
        if in_time and (has_no_excuse or not killing.with_its_pod):
            return replace(pod, stage=Stage.FAILED, exit=replace(end, reason=STOPPED))
    return pod


def with_evictions(pod: Pod, messages: Iterable[str]) -> Pod:
    """The kubelet may drop the reason of a pod that it has evicted for passing a storage limit."""
    said = next(filter(is_about_storage, messages), None)
    if said and pod.exit and pod.exit.reason == STOPPED:
        return replace(pod, exit=replace(pod.exit, reason="", pod_message=said))
    return pod
