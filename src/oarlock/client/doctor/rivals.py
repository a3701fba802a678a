"""The controllers that Oarlock replaces: whether they run, their webhooks and their flags."""

import re
import shlex
from collections.abc import Iterator
from typing import NamedTuple

from oarlock.install.manifests import INIT_TEMPLATE_FILE
from oarlock.model.job import Json
from .survey import Deployment, Level, Survey, Verdict

TOPIC = "Other controllers"


class _Upstream(NamedTuple):
    title: str
    # The last part of its image's name, and the API version of its jobs.
    image: str
    api_version: str


_TRAINING_OPERATOR = _Upstream("Training Operator", "training-operator", "kubeflow.org/v1")
_CONTROLLERS = (
    _TRAINING_OPERATOR,
    _Upstream("Volcano's job controller", "vc-controller-manager", "batch.volcano.sh/v1alpha1"),
    _Upstream("Trainer", "trainer-controller-manager", "trainer.kubeflow.org/v1alpha1"),
    _Upstream("JobSet", "jobset", "jobset.x-k8s.io/v1alpha2"),
    _Upstream("mpi-operator", "mpi-operator", "kubeflow.org/v2beta1"),
)
# The flags that `oarlock manifests` takes as they are, and those that it passes on with --arg.
_OF_MANIFESTS = ("enable-scheme", "gang-scheduler-name")
_PASSED_ON = (
    "namespace",
    "pytorch-init-container-image",
    "pytorch-init-container-max-tries",
    "mpi-kubectl-delivery-image",
)


def check_rivals(found: Survey, leaving: bool) -> Iterator[Verdict]:
    served = {kind.api_version for kind in found.served}
    verdicts: list[Verdict] = []
    for deployment in found.deployments:
        if not (controller := _controller_of(deployment)):
            continue
        is_replaced = controller.api_version in served
        if not leaving:
            verdicts += _running(found, deployment, controller, is_replaced)
            if controller is _TRAINING_OPERATOR:
                verdicts += _settings(found.ours, deployment)
        elif is_replaced:
            verdicts.append(_way_back(found.ours, deployment, controller))
    if not leaving:
        verdicts += (verdict for body in found.webhooks for verdict in _webhook(found, body))
    if verdicts or "deployments" in found.unread:
        yield from verdicts
    elif leaving:
        advice = "Apply upstream's manifests once Oarlock has stopped."
        yield Verdict(Level.NOTE, TOPIC, "No Deployment of one is left to go back to.", advice)
    else:
        yield Verdict(Level.OK, TOPIC, "None runs, and none has left a webhook.")


def _controller_of(deployment: Deployment) -> _Upstream | None:
    image = re.split("[:@]", deployment.container["image"].rpartition("/")[2])[0]
    # A mirror may have renamed the image.
    label = deployment.labels.get("control-plane", "")
    names = (image, label.removeprefix("kubeflow-"))
    known = (controller for controller in _CONTROLLERS if controller.image in names)
    return None if deployment.is_ours else next(known, None)


def _running(
    found: Survey, rival: Deployment, controller: _Upstream, served: bool
) -> Iterator[Verdict]:
    if not rival.is_on or "-job-controller" in _flags(rival).get("controllers", [""])[0].split(","):
        return
    runs = f"{controller.title} runs as {rival}"
    stop = f"`kubectl -n {rival.namespace} scale deployment/{rival.name} --replicas=0`"
    if controller.image.startswith("vc-"):
        stop = "its flag --controllers=*,-job-controller"
    if not served:
        yield Verdict(Level.NOTE, TOPIC, f"{runs}, and keeps its kinds unless Oarlock gets them.")
    elif found.ours and found.ours.is_on:
        message = f"{runs}, beside Oarlock. Two operators delete each other's pods."
        yield Verdict(Level.PROBLEM, TOPIC, message, f"Stop it with {stop}.")
    else:
        yield Verdict(Level.NOTE, TOPIC, f"{runs}.", f"Stop it before the install, with {stop}.")


def _way_back(ours: Deployment | None, rival: Deployment, controller: _Upstream) -> Verdict:
    if ours and ours.is_on and rival.is_on:
        advice = f"`kubectl -n {ours.namespace} delete deployment/{ours.name}`"
        return Verdict(Level.PROBLEM, TOPIC, f"{controller.title} runs beside Oarlock.", advice)
    message = f"{controller.title} is there to go back to, as {rival}."
    return Verdict(Level.OK, TOPIC, message)


def _settings(ours: Deployment | None, rival: Deployment) -> Iterator[Verdict]:
    theirs = _flags(rival)
    have = _flags(ours) if ours else {}
    env = {entry["name"]: entry.get("value") for entry in rival.container.get("env", ())}
    if env.get("KUBEFLOW_NAMESPACE"):
        theirs.setdefault("namespace", [env["KUBEFLOW_NAMESPACE"]])
    # Oarlock may serve more kinds than upstream did.
    wanted = [
        f"{'' if name in _OF_MANIFESTS else '--arg='}--{name}={value}"
        for name in (*_OF_MANIFESTS, *_PASSED_ON)
        for value in theirs.get(name, ())
        if value and name not in have and not (ours and name == "enable-scheme")
    ]
    level = Level.WARNING if ours else Level.NOTE
    if wanted:
        message = f"{rival} has flags that Oarlock must be given too."
        yield Verdict(level, TOPIC, message, f"Add to `oarlock manifests`: {shlex.join(wanted)}")
    has_domain = ours and "CUSTOM_CLUSTER_DOMAIN" in str(ours.container.get("env"))
    if (domain := env.get("CUSTOM_CLUSTER_DOMAIN")) and not has_domain:
        advice = "Set that variable on Oarlock's Deployment."
        yield Verdict(level, TOPIC, f"{rival} has CUSTOM_CLUSTER_DOMAIN={domain}.", advice)
    file = theirs.get("pytorch-init-container-template-file", [INIT_TEMPLATE_FILE])[-1]
    if any(file.startswith(m["mountPath"]) for m in rival.container.get("volumeMounts", ())):
        advice = "Copy it to the key initContainer.yaml of the ConfigMap oarlock-config."
        yield Verdict(Level.NOTE, TOPIC, f"{rival} mounts an init container template.", advice)


def _webhook(found: Survey, body: Json) -> Iterator[Verdict]:
    """A webhook that fails closed refuses every new or edited job once its pod has gone."""
    served = {(kind.group, kind.plural) for kind in found.served}
    for hook in body.get("webhooks", ()):
        service = hook["clientConfig"].get("service")
        covered = {
            (group, plural)
            for rule in hook.get("rules", ())
            for group in rule["apiGroups"]
            for plural in rule["resources"]
        }
        if not (service and covered & served and hook["failurePolicy"] == "Fail"):
            continue
        beside = [d for d in found.deployments if d.namespace == service["namespace"]]
        behind = [d for d in beside if service["name"].startswith(d.name)]
        upstreams = "training-operator" in hook["name"] or any(map(_controller_of, behind))
        if upstreams and "deployments" not in found.unread:
            name = body["metadata"]["name"]
            advice = f"`kubectl delete {body['kind'].lower()} {name}`"
            if any(d.is_on and not d.is_ours for d in behind):
                message = f"The webhook {name} will refuse jobs once its operator has stopped."
                yield Verdict(Level.NOTE, TOPIC, message, advice)
            else:
                message = f"The webhook {name} has no operator, so it refuses every new job."
                yield Verdict(Level.PROBLEM, TOPIC, message, advice)


def _flags(deployment: Deployment) -> dict[str, list[str]]:
    """Go takes one dash or two, and a value after = or as the next argument."""
    flags: dict[str, list[str]] = {}
    arguments = deployment.arguments
    for argument, following in zip(arguments, [*arguments[1:], "-"], strict=False):
        if argument.startswith("-"):
            name, equals, value = argument.lstrip("-").partition("=")
            value = value if equals or following.startswith("-") else following
            flags.setdefault(name, []).append(value)
    return flags
