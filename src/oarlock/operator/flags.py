"""The operator's command line. It takes upstream's flags, in Go's syntax."""

import argparse
import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from oarlock.kinds.kind import Kind
from oarlock.kinds.registry import KINDS, kind_named
from oarlock.kinds.settings import PARSERS, Settings
from oarlock.kinds.volcano.kind import VOLCANO_JOB
from oarlock.model.cluster import KUBECTL_IMAGE, ClusterConfig
from oarlock.model.problem import InvalidJob
from oarlock.model.text import GO_BOOLEANS
from oarlock.operator.install import INIT_TEMPLATE_FILE, LEASE_NAME
from oarlock.pods.gate import render_init_template

Address = tuple[str | None, int]

_IGNORED = (
    "--webhook-server-port",
    "--webhook-service-name",
    "--webhook-secret-name",
    "--zap-stacktrace-level",
    "--zap-time-encoding",
)


@dataclass(frozen=True, slots=True)
class Flags:
    kubeconfig: str | None
    context: str | None
    namespace: str | None
    # Asked for by name, so that their absence is an error; and served if the cluster has them.
    required_kinds: tuple[Kind, ...]
    optional_kinds: tuple[Kind, ...]
    workers: int
    qps: float | None
    burst: int
    leader_elect: bool
    lease_name: str
    lease_namespace: str | None
    metrics_address: Address | None
    probe_address: Address | None
    log_format: str | None
    log_level: str
    config: ClusterConfig
    defaults: Settings


def parse_flags(argv: Sequence[str]) -> Flags:
    """Exits with status 2 on a bad flag."""
    parser = build_parser()
    given = parser.parse_args([re.sub(r"^-(?=[a-z]{2})", "--", word) for word in argv])
    named = (*given.enable_scheme, *([VOLCANO_JOB] * given.volcano_jobs))
    usual = () if given.enable_scheme else tuple(kind for kind in KINDS if not kind.opt_in)
    return Flags(
        kubeconfig=given.kubeconfig,
        context=given.context,
        namespace=given.namespace or None,
        required_kinds=tuple(dict.fromkeys(named)),
        optional_kinds=usual,
        workers=given.controller_threads,
        qps=given.kube_api_qps if (given.kube_api_qps or 0) > 0 else None,
        burst=given.kube_api_burst,
        leader_elect=given.leader_elect,
        lease_name=given.leader_election_id,
        lease_namespace=given.leader_election_namespace,
        metrics_address=given.metrics_bind_address,
        probe_address=given.health_probe_bind_address,
        log_format=given.log_format
        or {"console": "text"}.get(given.zap_encoder, given.zap_encoder),
        log_level=given.log_level,
        config=ClusterConfig(
            domain=os.environ.get("CUSTOM_CLUSTER_DOMAIN", ""),
            gang_scheduler=given.gang_scheduler_name,
            init_template=_read_template(parser, given.pytorch_init_container_template_file),
            init_max_tries=given.pytorch_init_container_max_tries,
            kubectl_image=given.mpi_kubectl_delivery_image,
        ),
        defaults=Settings(
            restart_scope=given.restart_scope,
            finish_grace=given.finish_grace,
            peer_services=given.peer_services,
            force_delete_after=given.force_delete_after,
            wait_image=given.pytorch_init_container_image,
        ),
    )


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="oarlock operator",
        description="Run the controller, in a cluster or from a kubeconfig.",
        usage="%(prog)s [FLAGS]",
        allow_abbrev=False,
    )

    def flag(name: str, value: str, says: str, default: object = None, **more: Any) -> None:
        shown = f" (default: {default})" if default not in (None, "", []) else ""
        parser.add_argument(name, metavar=value, default=default, help=says + shown, **more)

    def switch(name: str, says: str) -> None:
        flag(name, "BOOL", says, "false", nargs="?", const=True, type=_boolean)

    def setting(name: str, value: str, says: str, default: str) -> None:
        flag(f"--{name}", value, says, default, type=_explained(PARSERS[name]))

    flag("--kubeconfig", "FILE", "Credentials; otherwise KUBECONFIG, ~/.kube/config or the pod's")
    flag("--context", "NAME", "The kubeconfig context")
    flag("--namespace", "NAME", "Serve one namespace; otherwise KUBEFLOW_NAMESPACE, or all")
    parser.set_defaults(namespace=os.environ.get("KUBEFLOW_NAMESPACE"))
    flag(
        "--enable-scheme",
        "KIND",
        "Serve only these kinds; repeatable",
        [],
        action="extend",
        type=_kinds,
    )
    switch("--volcano-jobs", "Serve Volcano Jobs too; switch Volcano's job controller off first")
    flag(
        "--gang-scheduler-name", "NAME", "volcano, or the name of a scheduler-plugins scheduler", ""
    )
    flag("--controller-threads", "N", "Jobs reconciled at once", 32, type=_positive)
    flag("--kube-api-qps", "N", "Requests per second; otherwise only 429s slow it", type=float)
    flag("--kube-api-burst", "N", "Requests at once above that rate", 30, type=_positive)
    switch("--leader-elect", "Act only while holding the Lease")
    flag("--leader-election-id", "NAME", "The Lease's name", LEASE_NAME)
    flag(
        "--leader-election-namespace", "NAME", "The Lease's namespace; otherwise the operator's own"
    )
    flag("--metrics-bind-address", "ADDRESS", "Serves /metrics; 0 for none", ":8080", type=_address)
    flag(
        "--health-probe-bind-address",
        "ADDRESS",
        "Serves /healthz and /readyz; 0 for none",
        ":8081",
        type=_address,
    )
    setting("restart-scope", "SCOPE", "The default of oarlock/restart-scope", "auto")
    setting("finish-grace", "DURATION", "The default of oarlock/finish-grace", "120s")
    switch("--peer-services", "The default of oarlock/peer-services")
    setting("force-delete-after", "DURATION", "The default of oarlock/force-delete-after", "never")
    flag(
        "--pytorch-init-container-image",
        "IMAGE",
        "The default of oarlock/wait-image, for every kind",
        Settings().wait_image,
    )
    flag(
        "--pytorch-init-container-template-file",
        "FILE",
        "If it exists, replaces the wait container of PyTorchJob workers",
        INIT_TEMPLATE_FILE,
    )
    flag(
        "--pytorch-init-container-max-tries", "N", "MaxTries in that template", 100, type=_positive
    )
    flag(
        "--mpi-kubectl-delivery-image",
        "IMAGE",
        "Has sh and kubectl, for MPI launchers",
        KUBECTL_IMAGE,
    )
    flag(
        "--log-format",
        "FORMAT",
        "json or text; otherwise text on a terminal",
        choices=["json", "text"],
    )
    flag("--log-level", "LEVEL", "debug, info, warning or error", "info", type=_level)
    hidden: Any = {"help": argparse.SUPPRESS}
    parser.add_argument("--zap-encoder", choices=["json", "console"], **hidden)
    parser.add_argument("--zap-log-level", dest="log_level", default="info", type=_level, **hidden)
    parser.add_argument("--zap-devel", nargs="?", type=_boolean, **hidden)
    parser.add_argument(*_IGNORED, **hidden)
    return parser


def _read_template(parser: argparse.ArgumentParser, name: str) -> str | None:
    try:
        template = Path(name).read_text()
        render_init_template(template, "job-master-0", "image", 1)
    except FileNotFoundError:
        return None
    except (OSError, UnicodeError, InvalidJob) as error:
        parser.error(f"the init container template {name}: {error}")
    return template


def _explained(parse: Callable[[str], object]) -> Callable[[str], object]:
    def checked(text: str) -> object:
        try:
            return parse(text)
        except ValueError as error:
            raise argparse.ArgumentTypeError(error) from None

    return checked


def _boolean(text: str) -> bool:
    if text.lower() not in GO_BOOLEANS:
        raise argparse.ArgumentTypeError("must be true or false")
    return GO_BOOLEANS[text.lower()]


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError("must be a whole number from 1")
    return int(text)


def _level(text: str) -> str:
    """zap also takes a number, of which any above 0 is more verbose than info."""
    name = {"warn": "warning", "panic": "error", "0": "info"}.get(text.lower(), text.lower())
    if name not in ("debug", "info", "warning", "error") and not name.isdecimal():
        raise argparse.ArgumentTypeError("must be debug, info, warning or error")
    return "debug" if name.isdecimal() else name


def _kinds(text: str) -> list[Kind]:
    kinds = [kind for word in text.split(",") if (kind := kind_named(word))]
    if len(kinds) <= text.count(","):
        known = ", ".join(kind.title for kind in KINDS)
        raise argparse.ArgumentTypeError(f"{text} is not a kind: use {known}")
    return kinds


def _address(text: str) -> Address | None:
    if text in ("0", ""):
        return None
    host, _, port = text.rpartition(":")
    if ":" not in text or not port.isdecimal() or int(port) > 65535:
        raise argparse.ArgumentTypeError("must be HOST:PORT, :PORT or 0")
    return host.strip("[]") or None, int(port)
