"""The kubelet only sometimes drops an eviction's reason, so these tests write its events."""

import time

from oarlock.model.text import format_time
from tests.support.manifests import pytorch_job

FULL = 'Usage of EmptyDir volume "work" exceeds the limit "1Mi". '


def test_an_eviction_for_storage_that_only_its_event_shows_is_named(cluster):
    job = cluster.create(pytorch_job(workers=0, restart="Never"))
    ((name, pod),) = cluster.pods(job, 1).items()
    cluster.bind(name)
    cluster.start(name)
    about = {"kind": "Pod", "fieldPath": "spec.containers{pytorch}"}
    about |= {key: pod["metadata"][key] for key in ("namespace", "name", "uid")}
    for reason, message in (("Evicted", FULL), ("Killing", "Stopping container pytorch")):
        event = {"kind": "Event", "metadata": {"name": reason.lower()}, "involvedObject": about}
        at = format_time(time.time())
        cluster.create(event | {"reason": reason, "message": message, "firstTimestamp": at})
    cluster.wait(job, phase="Running")

    cluster.finish(name)

    cluster.wait(job, phase="Failed", cause="OutOfStorage", saying="exceeds the limit")
