"""How long a healthy job waits for its pods beside a job that is nested, bloated or refused."""

import asyncio
import json
import socket
import statistics
from collections.abc import Awaitable, Callable
from itertools import count

from bench.figures import Figure, Target
from bench.jobs import JOB_LABEL, NAMESPACE, PYTORCH
from bench.load import JOB_SIZE, Rig, new_rig, time_to_pods
from bench.run import Run
from oarlock.kube.resources import Json

DEPTH, UNKNOWN_KEYS, HUNG_JOBS, REPLICAS = 1100, 15_000, 40, 50_000
# After the neighbour has arrived, healthy jobs follow each other for this long.
SECONDS = 3.0

USUAL = Figure("A healthy job has its pods, with no neighbour (s)")


def _beside(what: str) -> Figure:
    target = Target("oarlock", plus=1, figure=USUAL, label="usual")
    return Figure(f"The slowest healthy job, beside {what} (s)", (target,))


async def neighbours(run: Run, _: None) -> None:
    """Oarlock alone: these jobs stop other operators for good."""
    for contender in run.turns({"floor": 0, "peer": 0}):
        with run.attempt("neighbours"), socket.create_server(("127.0.0.1", 0), backlog=512) as hole:
            async with new_rig(run, contender, elect=True) as rig:
                await _measure(run, rig, hole.getsockname()[1])


async def _measure(run: Run, rig: Rig, silent_port: int) -> None:
    names = (f"healthy-{number}" for number in count())

    async def probe(arrive: Callable[[], Awaitable[object]]) -> list[float]:
        """Healthy jobs come from before the neighbour's submission until well after it."""

        async def arrive_and_stay() -> None:
            await arrive()
            await asyncio.sleep(SECONDS)

        staying, waits = asyncio.create_task(arrive_and_stay()), []
        while not staying.done():
            waits.append(await time_to_pods(rig, next(names)))
            await asyncio.sleep(0.1)
        await staying
        return waits

    async def submit(text: str) -> None:
        path = PYTORCH.resource.path(NAMESPACE)
        await asyncio.to_thread(rig.server.kubectl, "create", "--raw", path, "-f-", input=text)

    await asyncio.to_thread(rig.server.kubectl, "create", "-f-", input=_webhook(silent_port))
    run.record(USUAL, rig.contender, statistics.median(await probe(lambda: asyncio.sleep(0))))
    nested = json.dumps(_job("nested", deep="@")).replace('"@"', "[" * DEPTH + "]" * DEPTH)
    bloated = json.dumps(_job("bloated", **{f"unknown{n}": n for n in range(UNKNOWN_KEYS)}))
    hung = [_job(f"hung-{number}") for number in range(HUNG_JOBS)]
    wide = PYTORCH.job(PYTORCH.template("wide"), run.scaled(REPLICAS))
    arrivals: dict[str, Callable[[], Awaitable[object]]] = {
        f"a job nested {DEPTH:,} deep": lambda: submit(nested),
        f"a job with {UNKNOWN_KEYS:,} unknown keys": lambda: submit(bloated),
        f"{HUNG_JOBS} jobs behind a hanging webhook": lambda: rig.driver.post(
            PYTORCH.resource, hung
        ),
        f"a job of {REPLICAS:,} replicas": lambda: submit(json.dumps(wide)),
    }
    for what, arrive in arrivals.items():
        run.record(_beside(what), rig.contender, max(await probe(arrive)))


def _job(name: str, **unknown: object) -> Json:
    """The unknown fields are in its master's template."""
    job = PYTORCH.job(template := PYTORCH.template(name), JOB_SIZE)
    master = job["spec"][PYTORCH.specs_field]["Master"]
    master["template"] = template | {"spec": template["spec"] | unknown}
    return job


def _webhook(port: int) -> str:
    hung = [f"hung-{number}" for number in range(HUNG_JOBS)]
    rule = {"operations": ["CREATE"], "resources": ["pods"]}
    hook = {
        "name": "hang.bench.local",
        "admissionReviewVersions": ["v1"],
        "clientConfig": {"url": f"https://127.0.0.1:{port}"},
        "rules": [rule | {"apiGroups": [""], "apiVersions": ["v1"]}],
        "objectSelector": {
            "matchExpressions": [{"key": JOB_LABEL, "operator": "In", "values": hung}]
        },
        "sideEffects": "None",
    }
    kind = {
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": "ValidatingWebhookConfiguration",
    }
    return json.dumps(kind | {"metadata": {"name": "hang"}, "webhooks": [hook]})
