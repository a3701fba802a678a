"""The cluster's version, its CRDs, and our operator with its permissions."""

from collections.abc import Iterator

from oarlock.install.manifests import OLDEST_KUBERNETES
from oarlock.kinds.crd import keeps_our_status
from oarlock.kinds.jobset.kind import JOBSET
from oarlock.kinds.kind import Kind
from oarlock.kinds.trainer.kind import TRAINJOB
from oarlock.kube.resources import CRDS
from .survey import Level, Survey, Verdict

_INSTALL = "`oarlock manifests --image IMAGE | kubectl apply -f -`"


def check_installation(found: Survey, leaving: bool) -> Iterator[Verdict]:
    version = "Kubernetes {}.{}".format(*found.version)
    if found.version >= OLDEST_KUBERNETES or leaving:
        yield Verdict(Level.OK, "Cluster", f"{version}.")
    else:
        advice = "Upgrade it to {}.{} or later.".format(*OLDEST_KUBERNETES)
        yield Verdict(Level.PROBLEM, "Cluster", f"{version} is too old.", advice)
    if found.unread:
        message = f"You may not read {', '.join(sorted(set(found.unread)))}, so checks are missing."
        advice = "Run this as an administrator, or check the jobs of one namespace with -n."
        yield Verdict(Level.WARNING, "Cluster", message, advice)
    if leaving:
        return
    if CRDS.plural not in found.unread:
        yield from _crds(found)
        yield from _for_kueue(found)
    if "deployments" not in found.unread:
        yield from _operator(found)


def _crds(found: Survey) -> Iterator[Verdict]:
    good: list[Kind] = []
    pruning: list[Kind] = []
    for kind in found.served:
        if not (crd := found.crds.get(kind)):
            continue
        versions = [version["name"] for version in crd["spec"]["versions"]]
        others = {*versions, *crd["status"].get("storedVersions", ())} - {kind.version}
        if kind.version in versions and keeps_our_status(crd, kind):
            good.append(kind)
        elif others:
            message = (
                f"{crd['metadata']['name']} has the version {', '.join(sorted(others))} of another"
                f" controller, which installing Oarlock's {kind.version} would remove."
            )
            advice = f"Leave {kind.title} out: name the other kinds with --enable-scheme."
            yield Verdict(Level.WARNING if found.ours else Level.PROBLEM, "CRDs", message, advice)
        else:
            pruning.append(kind)
    missing = [kind for kind in found.served if kind not in found.crds]
    if good:
        yield Verdict(Level.OK, "CRDs", f"Oarlock's are installed for {_titles(good)}.")
    if pruning:
        message = f"Those of {_titles(pruning)} are upstream's, and would prune status.oarlock."
        advice = f"{_INSTALL} updates them in place. Never delete a CRD: its jobs go with it."
        yield Verdict(Level.PROBLEM if found.ours else Level.NOTE, "CRDs", message, advice)
    if missing:
        message = f"There is none for {_titles(missing)}."
        yield Verdict(Level.WARNING if found.ours else Level.NOTE, "CRDs", message, _INSTALL)


def _for_kueue(found: Survey) -> Iterator[Verdict]:
    if found.has_kueue and TRAINJOB in found.crds and JOBSET not in found.crds:
        message = "Kueue watches JobSets for the sake of TrainJobs, and their CRD is missing."
        advice = "Install JobSet's own CRD, or add --add-scheme jobset. Then restart Kueue."
        yield Verdict(Level.PROBLEM, "CRDs", message, advice)


def _operator(found: Survey) -> Iterator[Verdict]:
    ours = found.ours
    if not ours:
        yield Verdict(Level.NOTE, "Oarlock", "No Deployment runs it yet.", _INSTALL)
    elif ours.is_ready:
        yield Verdict(Level.OK, "Oarlock", f"The Deployment {ours} is ready.")
    else:
        advice = f"See `kubectl -n {ours.namespace} logs deployment/{ours.name}`."
        advice = advice if ours.is_on else "Scale it up."
        yield Verdict(Level.PROBLEM, "Oarlock", f"The Deployment {ours} has no ready pod.", advice)
    if ours and not found.flags:
        message = "It has a flag that this release does not know, so its defaults are assumed."
        yield Verdict(Level.WARNING, "Oarlock", message, "Use the command of the same release.")
    for optional in (False, True):
        listed = "; ".join(str(lack) for lack in found.lacking if lack.optional is optional)
        if listed and ours:
            effect = "does without" if optional else "cannot start without"
            message = f"It {effect} these RBAC permissions, which it lacks: {listed}."
            level = Level.WARNING if optional else Level.PROBLEM
            yield Verdict(level, "Oarlock", message, _INSTALL)
        elif listed:
            advice = "Ask an administrator, or install with --one-namespace."
            yield Verdict(Level.WARNING, "Oarlock", f"To install it you lack: {listed}.", advice)


def _titles(kinds: list[Kind]) -> str:
    return ", ".join(kind.title for kind in kinds)
