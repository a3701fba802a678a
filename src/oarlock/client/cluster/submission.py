"""Storing a bundle on a cluster: all of it or, as far as can be known beforehand, none."""

from collections.abc import AsyncGenerator
from typing import NamedTuple

from oarlock.client.cluster.connection import ClusterClient, address
from oarlock.client.errors import ClusterError, ManifestError
from oarlock.client.source.loading import Bundle, title
from oarlock.kinds.registry import kind_of
from oarlock.kube.errors import AlreadyExists, ApiError, Invalid, NotFound
from oarlock.kube.resources import Resource
from oarlock.manifest import Document
from oarlock.model.job import Json
from oarlock.model.problem import Problem


class _Item(NamedTuple):
    document: Document
    resource: Resource
    namespace: str


async def submit_bundle(cluster: ClusterClient, bundle: Bundle) -> AsyncGenerator[Json, None]:
    """Each object as it was stored. The jobs come last, so that they find what they mount."""
    companions = sorted(bundle.companions, key=lambda doc: doc.body["kind"] != "Namespace")
    documents = [*companions, *(job.document for job in bundle.jobs)]
    items = [await _item(cluster, document) for document in documents]
    rejected = []
    for position, item in enumerate(items):
        try:
            await _store(cluster, item, dry_run=True)
        except Invalid as error:
            rejected.append(item.document.locate(Problem((), f"the cluster refuses it: {error}")))
        except NotFound:
            earlier = (title(other.document.body) for other in items[:position])
            if f"Namespace {item.namespace}" not in earlier:
                fix = f"create it with `kubectl create namespace {item.namespace}`"
                raise ClusterError(f"there is no namespace {item.namespace}: {fix}") from None
    if rejected:
        raise ManifestError(rejected)
    for item in items:
        yield await _store(cluster, item, dry_run=False)


async def _item(cluster: ClusterClient, document: Document) -> _Item:
    body = document.body
    namespace = body["metadata"].get("namespace") or cluster.namespace
    if kind := kind_of(body):
        await cluster.kinds([kind])
        return _Item(document, kind.resource, namespace)
    resource = await cluster.api.resource_for(body["apiVersion"], body["kind"])
    if resource is None:
        message = f"the cluster has no {body['kind']} in {body['apiVersion']}"
        problem = Problem(("kind",), f"{message}: check the spelling, or install its CRD")
        raise ManifestError([document.locate(problem)])
    return _Item(document, resource, namespace)


async def _store(cluster: ClusterClient, item: _Item, *, dry_run: bool) -> Json:
    """A job is only ever created: applied over a finished one, it would never run."""
    body, api = item.document.body, cluster.api
    name = body["metadata"].get("name")
    try:
        if name and not kind_of(body):
            return await api.apply(item.resource, item.namespace, name, body, dry_run=dry_run)
        return await api.create(item.resource, item.namespace, body, dry_run=dry_run)
    except AlreadyExists:
        raise ClusterError(
            f"{address(body)} already exists in namespace {item.namespace}\n"
            f"Remove it with `oarlock delete {name} -n {item.namespace}`, or use generateName."
        ) from None
    except ApiError as error:
        # An apply reports a field that the schema lacks as a 500.
        if "typed patch object" in error.message:
            raise Invalid(400, "BadRequest", error.message.rpartition("): ")[2]) from None
        raise
