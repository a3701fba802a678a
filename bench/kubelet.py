"""The pod statuses that a kubelet would write, for an API server that has none."""

from dataclasses import dataclass
from datetime import UTC, datetime
from ipaddress import IPv4Address
from typing import Literal, Self

from oarlock.kube.resources import Json

Phase = Literal["Running", "Succeeded"]

_HOST = "10.0.0.1"
_FIRST_POD = IPv4Address("10.244.0.2")
_ALWAYS_TRUE = ("PodScheduled", "PodReadyToStartContainers", "Initialized")


@dataclass(frozen=True, slots=True)
class Pod:
    name: str
    address: str
    init_images: dict[str, str]
    images: dict[str, str]

    @classmethod
    def of(cls, pod: Json, serial: int) -> Self:
        def images(field: str) -> dict[str, str]:
            return {each["name"]: each["image"] for each in pod["spec"].get(field, ())}

        address = str(_FIRST_POD + serial)
        return cls(pod["metadata"]["name"], address, images("initContainers"), images("containers"))

    def status(self, phase: Phase) -> Json:
        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        running = phase == "Running"
        conditions = dict.fromkeys(_ALWAYS_TRUE, True) | {
            "ContainersReady": running,
            "Ready": running,
        }
        return {
            "phase": phase,
            "hostIP": _HOST,
            "podIP": self.address,
            "podIPs": [{"ip": self.address}],
            "conditions": [
                {"type": name, "status": str(value), "lastTransitionTime": now}
                for name, value in conditions.items()
            ],
            "initContainerStatuses": _containers(self.init_images, now, running=False),
            "containerStatuses": _containers(self.images, now, running=running),
        } | ({"startTime": now} if running else {})


def _containers(images: dict[str, str], now: str, *, running: bool) -> list[Json]:
    ended = {"exitCode": 0, "reason": "Completed", "startedAt": now, "finishedAt": now}
    state = {"running": {"startedAt": now}} if running else {"terminated": ended}
    return [
        {
            "name": name,
            "image": image,
            "imageID": image,
            "ready": running,
            "started": running,
            "restartCount": 0,
            "state": state,
        }
        for name, image in images.items()
    ]
