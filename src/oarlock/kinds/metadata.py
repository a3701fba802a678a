"""The part of a manifest that every kind shares, and the limits on names and sizes."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from pydantic import Field

from oarlock.manifest.schema.advice import did_you_mean
from oarlock.manifest.schema.fields import Fields, field_types
from oarlock.model.problem import FieldPath, Problem
from oarlock.model.results import FETCHED
from oarlock.model.settings import PREFIX, SETTINGS, Settings
from oarlock.model.stacks import REQUESTS

MAX_REPLICAS = 50_000
MAX_NAME_LENGTH = 63
# kubectl's copy of the whole manifest.
LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
QUEUE_NAME = "kueue.x-k8s.io/queue-name"

_NOT_A_DNS_LABEL = "may hold only lower-case letters, digits and -"
DNS_LABEL = re.compile(r"[a-z0-9]([-a-z0-9]*[a-z0-9])?")
_SUBDOMAIN = re.compile(rf"{DNS_LABEL.pattern}(\.{DNS_LABEL.pattern})*")
_SERVICE_NAME = re.compile(r"[a-z]([-a-z0-9]*[a-z0-9])?")


class _WrittenMetadata(Fields):
    name: str = ""
    generate_name: str = ""
    namespace: str = ""
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    finalizers: list[str] = []
    owner_references: list[Any] = []


class Metadata(_WrittenMetadata):
    """With the fields that the API server writes, which `kubectl get` prints."""

    uid: str = ""
    resource_version: Any = None
    generation: Any = None
    creation_timestamp: Any = None
    deletion_timestamp: Any = None
    deletion_grace_period_seconds: Any = None
    managed_fields: Any = None
    self_link: Any = None

    @property
    def likely_name(self) -> str:
        """The name, or one as long as that which the API server will generate."""
        return self.name or (self.generate_name and f"{self.generate_name}xxxxx")


SERVER_WRITTEN = field_types(Metadata).keys() - field_types(_WrittenMetadata).keys()


class Envelope(Fields):
    api_version: str
    kind: str
    metadata: Metadata = Field(default_factory=Metadata)
    spec: Any = None
    status: Any = None


def read_settings(
    annotations: Mapping[str, str], defaults: Settings, unused: Mapping[str, str]
) -> tuple[Settings, list[Problem]]:
    """`unused` holds the settings that mean nothing to this kind, and what to do instead."""
    changes = {}
    problems = []
    for key, text in annotations.items():
        if not key.startswith(PREFIX) or key in (*REQUESTS, FETCHED):
            continue
        name = key.removeprefix(PREFIX)
        path = ("metadata", "annotations", key)
        if name in unused:
            problems.append(Problem(path, f"does not apply to this kind: {unused[name]}"))
        elif name not in SETTINGS:
            # A later release may know it, so it must not stop a job that runs.
            hint = did_you_mean(name, SETTINGS, PREFIX) or f"known: {', '.join(SETTINGS)}"
            problems.append(Problem(path, f"unknown setting: {hint}", advisory=True))
        else:
            try:
                changes[name.replace("-", "_")] = SETTINGS[name].syntax.parse(text)
            except ValueError as error:
                problems.append(Problem(path, str(error)))
    return replace(defaults, **changes) if changes else defaults, problems


def check_name(metadata: Metadata, longest_suffix: str, *, in_dns: bool) -> Iterator[Problem]:
    """`longest_suffix` is what the job's longest derived name adds to it."""
    name = metadata.likely_name
    path = ("metadata", "generateName" if name and not metadata.name else "name")
    if metadata.namespace:
        yield from check_label(metadata.namespace, ("metadata", "namespace"))
    if not name:
        yield Problem(path, "is required: give the job a name, or a generateName")
        return
    if not (_SERVICE_NAME if in_dns else _SUBDOMAIN).fullmatch(name):
        start = "a letter, since it becomes a host name" if in_dns else "a letter or digit"
        yield Problem(path, f"{_NOT_A_DNS_LABEL}; start it with {start}")
    room = MAX_NAME_LENGTH - len(longest_suffix)
    if len(name) > room:
        what = f'"...{longest_suffix}"' if longest_suffix else "it"
        yield Problem(
            path,
            f"has {len(name)} characters, so {what} would pass the limit of {MAX_NAME_LENGTH}"
            f" characters: shorten it to {room} or fewer",
        )


def check_label(name: str, path: FieldPath) -> Iterator[Problem]:
    if len(name) > MAX_NAME_LENGTH or not DNS_LABEL.fullmatch(name):
        yield Problem(path, f"{_NOT_A_DNS_LABEL}, from 1 to {MAX_NAME_LENGTH} of them")


def check_size(total: int, path: FieldPath) -> Iterator[Problem]:
    if total > MAX_REPLICAS:
        yield Problem(path, f"has {total} replicas: a job may have at most {MAX_REPLICAS}")
