"""Storing the Secrets of --code and -e, so that they last exactly as long as a job uses them.

They are stored before the job, so that no pod waits for them, and an owner reference needs the
job's UID, so they are adopted afterwards. Kubernetes deletes a Secret with its last owner.
"""

from collections.abc import Iterable
from contextlib import suppress

from oarlock.client.errors import ClusterError
from oarlock.client.source.job_secrets import job_secrets_of
from oarlock.kube.api import Api
from oarlock.kube.errors import AlreadyExists, KubeError, NotFound
from oarlock.kube.resources import SECRETS
from oarlock.model.job import Json
from .connection import run_together


class JobSecrets:
    def __init__(self, api: Api, secrets: Iterable[Json]) -> None:
        self._api = api
        self._bodies = {secret["metadata"]["name"]: secret for secret in secrets}
        # By namespace and name: those that no job may own, if the submission ends here.
        self._unowned: set[tuple[str, str]] = set()

    async def check_access(self, namespace: str) -> None:
        for verb in ("create", "patch"):
            if self._bodies and not await self._api.may(verb, SECRETS, namespace):
                raise ClusterError(
                    f"denied: you may not {verb} Secrets in namespace {namespace}, which --code,"
                    " --requirements and -e NAME need\nAsk the administrator for that RBAC"
                    " permission, or put the code in the image."
                )

    async def store(self, namespace: str) -> None:
        async def create(name: str) -> None:
            self._unowned.add((namespace, name))
            with suppress(AlreadyExists):  # A Secret is named after its content.
                await self._api.create(SECRETS, namespace, self._bodies[name])

        await run_together(map(create, self._bodies))

    async def hand_over(self, old: Json, new: Json) -> None:
        """Keep what both use from going with the `old` job, which is about to be deleted."""
        namespace = old["metadata"]["namespace"]
        for name in job_secrets_of(old) & job_secrets_of(new):
            with suppress(NotFound):
                await self._patch(namespace, name, {"$patch": "delete", **_reference(old)})
                self._unowned.add((namespace, name))

    async def adopt(self, job: Json) -> None:
        namespace = job["metadata"]["namespace"]
        owner = _reference(job)

        async def adopt_one(name: str) -> None:
            self._unowned.discard((namespace, name))
            try:
                await self._patch(namespace, name, owner)
            except NotFound:
                # The Secret was deleted with its last owner, a moment ago.
                if body := self._bodies.get(name):
                    metadata = body["metadata"] | {"ownerReferences": [owner]}
                    try:
                        await self._api.create(SECRETS, namespace, body | {"metadata": metadata})
                    except AlreadyExists:
                        await self._patch(namespace, name, owner)

        await run_together(map(adopt_one, job_secrets_of(job)))

    async def discard_unowned(self) -> None:
        """Delete the Secrets of a failed submission, whose own error is the one to report."""
        with suppress(KubeError):
            for namespace, name in self._unowned:
                with suppress(NotFound):
                    metadata = (await self._api.get(SECRETS, namespace, name))["metadata"]
                    if not metadata.get("ownerReferences"):
                        await self._api.delete(SECRETS, namespace, name, uid=metadata["uid"])

    async def _patch(self, namespace: str, name: str, owner: Json) -> None:
        body = {"metadata": {"ownerReferences": [owner]}}
        await self._api.patch(SECRETS, namespace, name, body, strategic=True)


def _reference(job: Json) -> Json:
    identity = {key: job["metadata"][key] for key in ("name", "uid")}
    return {"apiVersion": job["apiVersion"], "kind": job["kind"], **identity}
