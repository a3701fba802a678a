"""Manifests that run side by side, under a watch that keeps every status which was ever stored."""

import json
import threading
from collections import defaultdict

from tests.support.cluster import Tenant
from tests.support.node import apply
from tests.support.waiting import eventually


class Cases(Tenant):
    def __init__(self, served, manifests, *, in_turn=False):
        super().__init__(*served)
        self.versions = defaultdict(list)
        for plural in ("pytorchjobs", "pods"):
            since = self.request("GET", plural).json()["metadata"]["resourceVersion"]
            query = {"watch": 1, "resourceVersion": since, "timeoutSeconds": 300}
            watch = self.request("GET", plural, params=query, stream=True)
            threading.Thread(target=self._record, args=[watch], daemon=True).start()
        self.jobs = {path.stem: self._start(path, in_turn) for path in sorted(manifests)}

    def outcome(self, case, phase):
        return self.wait(self.jobs[case], 180, phase=phase)["oarlock"]

    def statuses(self, case):
        return [
            each.get("status", {}) for each in self.versions[self.jobs[case]["metadata"]["name"]]
        ]

    def _start(self, manifest, in_turn):
        """Cases that keep time with sleeps start `in_turn`, so as not to slow each other."""
        job = apply(self, manifest)
        if not in_turn:
            return job
        starting = (None, "Starting", "WaitingForPeer")
        eventually(lambda: self.status(job).get("oarlock", {}).get("cause") not in starting, 90)
        return job

    def _record(self, watch):
        try:
            for line in watch.iter_lines(chunk_size=None):
                seen = json.loads(line)["object"]
                self.versions[seen["metadata"]["name"]].append(seen)
        except OSError:
            pass  # The cluster has been stopped.
