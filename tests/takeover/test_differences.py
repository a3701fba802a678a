"""Our objects differ from those that upstream made only as docs/migration.md says.

OARLOCK_UPSTREAM_OBJECTS may name a folder of more files like the recorded states.
"""

import os
import re
from pathlib import Path

import pytest
import yaml

from oarlock.kinds.registry import kind_of
from oarlock.pods.build import Builder
from tests.takeover.recorded import FOLDER

MANUAL = (Path(__file__).parents[2] / "docs/migration.md").read_text()
MORE = os.environ.get("OARLOCK_UPSTREAM_OBJECTS")
FILES = [FOLDER / f"{name}.yaml" for name in ("elastic-torchrun", "mpi-running", "waiting-in-init")]
FILES += sorted(Path(MORE).glob("*.yaml")) if MORE else []

# What the API server, its admission plugins and the scheduler fill in.
FILLED_IN = re.compile(
    r".*(\.(status|uid|creationTimestamp|generation|imagePullPolicy|terminationMessagePath|protocol"
    r"|apiVersion|defaultMode|targetPort|hostPath\.type|resources(\.requests.*)?)|kube-api-access-\w+)"
    r"|Pod\.spec\.(dnsPolicy|enableServiceLinks|preemptionPolicy|priority|schedulerName|nodeName"
    r"|securityContext|serviceAccount(Name)?|terminationGracePeriodSeconds|tolerations)"
    r"|Service\.spec\.(clusterIPs|internalTrafficPolicy|ipFamil\w+|sessionAffinity|type)"
)
# Each difference, and what the manual says of it. A name in a group must be there as well.
SAID = {
    r".*labels\.(training.kubeflow.org/job-name)": "Have the label",
    r"Pod\.metadata\.labels\..*/(job-role)": "leader of a PaddleJob",
    r"Pod\.metadata\.\w+\.(oarlock/).*": "labels and annotations",
    r"Pod\.spec\.(restartPolicy)": "`restartPolicy: Never` unless",
    r".*\.(terminationMessagePolicy)": "FallbackToLogsOnError",
    r".*\.env\.(OARLOCK_|PRTE_MCA_)\w+": "Variables",
    r".*\.env\.PET_NPROC_PER_NODE\.value": "`nprocPerNode`",
    r"Pod\.spec\.containers\.\w+\.env\.(\w+)": "Variables",
    r".*\.(wait-for-peers|init-pytorch|oarlock-gate|oarlock-names)": "`/etc/hosts`",
    r".*\.initContainers\.(kubectl-delivery)\..*": "its own command",
    r".*\.volumes\.(mpi-job-config)\.configMap\.items": "Workers get all the files",
    r"ConfigMap\.data\.(kubexec\.sh|discover_hosts\.sh)": "MPI",
    r"Role\.rules": "may also `get` `pods/exec`",
    r"Service": "A PyTorchJob gets one",
    r"Service\.spec\.(publishNotReadyAddresses)": "Services",
}


def differences(theirs, ours, path):
    if isinstance(theirs or ours, list):
        items = [*(theirs or ()), *(ours or ())]
        if all(isinstance(item, dict) and "name" in item for item in items):
            theirs, ours = ({item["name"]: item for item in side or ()} for side in (theirs, ours))
    if path.endswith(("labels", "annotations")):
        theirs, ours = theirs or {}, ours or {}
    if isinstance(theirs, dict) and isinstance(ours, dict):
        for key in theirs.keys() | ours.keys():
            yield from differences(theirs.get(key), ours.get(key), f"{path}.{key}")
    elif theirs != ours and str(theirs or "") != str(ours or ""):
        filled_in = ours is None and FILLED_IN.fullmatch(path)
        yield from () if filled_in else [path]


def is_in_the_manual(difference):
    for pattern, phrase in SAID.items():
        if match := re.fullmatch(pattern, difference):
            return all(text in MANUAL for text in (phrase, *match.groups()))
    return False


@pytest.mark.parametrize("file", FILES, ids=lambda file: file.stem)
def test_every_difference_is_in_the_manual(file):
    job, *made = yaml.load_all(file.read_text(), yaml.CSafeLoader)
    built = Builder(kind_of(job).load(job)).everything()
    theirs, ours = ({(o["kind"], o["metadata"]["name"]): o for o in side} for side in (made, built))
    found = {
        difference
        for key in theirs.keys() | ours.keys()
        for difference in differences(theirs.get(key), ours.get(key), key[0])
    }
    assert found and [path for path in found if not is_in_the_manual(path)] == []
