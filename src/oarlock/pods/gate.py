"""The init container that holds a pod until its peers are there.

It waits for a file, not for DNS. A name that is looked up too early stays unknown, and a replaced
pod keeps its old address, for as long as cluster DNS caches the answer: 30 s by default. The
operator opens the gate by writing the peers' addresses into an annotation, which the kubelet
projects into that file. They become part of the pod's /etc/hosts, so upstream's names work from
the first lookup.
"""

import re
from collections.abc import Mapping
from functools import lru_cache

import yaml

from oarlock.manifest.schema.template import check_template
from oarlock.model.cluster import NO_CONTAINER, OWN_IMAGE
from oarlock.model.job import Job, Json
from oarlock.model.member import Member
from oarlock.model.podspec import is_probed_or_hooked, mount
from oarlock.model.problem import InvalidJob, Problem
from oarlock.model.replica import Addresses, Replica
from .draft import AGENT_ANNOTATION, PodDraft

# Empty while the gate is closed.
GATE_ANNOTATION = "oarlock/peers"
# Ours, Volcano's and Training Operator's.
GATE_CONTAINERS = ("wait-for-peers", "wait-for-master", "init-pytorch")
# Every pod carries the whole list, so beyond this many the names are left to DNS.
MAX_PINNED = 256

_SCRIPT = """\
trap 'exit 143' TERM
until [ -s /oarlock/gate/peers ]; do
  {check}sleep 0.1
done
cat /etc/hosts /oarlock/gate/peers > /oarlock/names/hosts
"""
_CHECK = '[ $((tries += 1)) -le {tries} ] || {{ echo "no master after {timeout} s"; exit 1; }}\n  '
_FIELD = f"metadata.annotations['{GATE_ANNOTATION}']"
PEERS_FILE = {"downwardAPI": {"items": [{"path": "peers", "fieldRef": {"fieldPath": _FIELD}}]}}


def add_gate(draft: PodDraft) -> None:
    workload, config, spec = draft.workload, draft.config, draft.spec
    image = workload.job.settings.wait_image
    if image == NO_CONTAINER:
        return
    if (master := workload.polled_master) and config.init_template is not None:
        named = draft.main_container["image"] if image == OWN_IMAGE else image
        values = workload.pod_name(master), named, config.init_max_tries
        containers = render_init_template(config.init_template, *values)
        if containers and draft.replica != master:
            spec.setdefault("initContainers", []).extend(containers)
        return
    gate = draft.job.gate_of(draft.replica)
    if not gate or any(own["name"] == gate.container for own in spec.get("initContainers", ())):
        return
    has_agent = AGENT_ANNOTATION in draft.annotations
    if has_agent and not (gate.timeout or is_probed_or_hooked(draft.main_container)):
        return  # The agent waits.
    check = _CHECK.format(tries=gate.timeout * 10, timeout=gate.timeout) if gate.timeout else ""
    waiter = draft.add_init_container(gate.container, image, _SCRIPT.format(check=check))
    signal = {"name": "oarlock-gate", **PEERS_FILE}
    names = {"name": "oarlock-names", "emptyDir": {}}
    mount(spec, signal, [waiter], "/oarlock/gate")
    mount(spec, names, [waiter], "/oarlock/names")
    mount(spec, names, spec["containers"], "/etc/hosts", subPath="hosts")
    draft.annotations[GATE_ANNOTATION] = draft.peers or ""


def close_gate(draft: PodDraft) -> None:
    """A local run holds the pod itself, and needs only the annotation."""
    if draft.job.gate_of(draft.replica) and not draft.peers:
        draft.annotations[GATE_ANNOTATION] = ""


def peer_list(job: Job, role: str, members: Mapping[Replica, Member], addresses: Addresses) -> str:
    """What opens a role's gates: lines for /etc/hosts.

    A peer that can be replaced while this pod runs on is left to DNS, which follows it.
    """
    gate = job.roles[role].gate
    lines = ["# Peers, from Oarlock"]
    pinned = gate.peers if gate and len(gate.peers) <= MAX_PINNED else ()
    for peer in pinned:
        member = members.get(peer)
        if member and member.address and not job.replaces_alone(peer):
            names = dict.fromkeys([addresses.host(peer), addresses.qualified_host(peer)])
            lines.append(f"{member.address}\t{' '.join(names)}")
    return "\n".join(lines) + "\n"


@lru_cache(maxsize=256)
def pinned_addresses(peers: str) -> frozenset[str]:
    """The addresses in a `peer_list`. The pods of a role share one list, and so one set."""
    return frozenset(line.partition("\t")[0] for line in peers.splitlines() if "\t" in line)


@lru_cache(maxsize=64)
def render_init_template(template: str, master: str, image: str, max_tries: int) -> list[Json]:
    """Upstream's file is a Go template over three values. Raises InvalidJob."""
    values = {"MasterAddr": master, "InitContainerImage": image, "MaxTries": str(max_tries)}

    def fill(match: re.Match[str]) -> str:
        name = match[1].strip("- \t").removeprefix(".")
        if name not in values:
            known = ", ".join(f"{{{{.{name}}}}}" for name in values)
            raise InvalidJob([Problem((), f"{match[0]} is not supported: use only {known}")])
        return values[name]

    try:
        containers = yaml.safe_load(re.sub(r"\{\{(.*?)\}\}", fill, template)) or []
    except yaml.YAMLError as error:
        raise InvalidJob([Problem((), f"is not YAML: {' '.join(str(error).split())}")]) from None
    if containers:
        problems = check_template({"spec": {"containers": containers}}, ())
        # The template may mount volumes of the job, which are not known here.
        errors = [p for p in problems if not p.warning and "volumeMounts" not in p.path]
        if errors:
            raise InvalidJob(Problem(error.path[2:], error.message) for error in errors)
    return list(containers)
