"""The operator's command line. It takes upstream's flags, in Go's syntax."""

import argparse
import os
import re
from collections.abc import Callable, Sequence
from dataclasses import fields
from functools import partial
from pathlib import Path
from typing import Any

from oarlock.kinds.kind import Kind
from oarlock.kinds.registry import parse_kinds
from oarlock.kinds.volcano.kind import VOLCANO_JOB
from oarlock.model.cluster import ClusterConfig
from oarlock.model.problem import InvalidJob
from oarlock.model.settings import PREFIX, SETTINGS, Settings
from oarlock.model.text import GO_BOOLEANS
from oarlock.pods.gate import render_init_template
from .health_signals import parse_signals
from .manifests import INIT_TEMPLATE_FILE, LEASE_NAME, USUAL_KINDS

Address = tuple[str | None, int]

_IGNORED = (
    "--webhook-server-port",
    "--webhook-service-name",
    "--webhook-secret-name",
    "--zap-stacktrace-level",
    "--zap-time-encoding",
)


class Flags(argparse.Namespace):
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
    agent_address: str | None
    agent_bind_address: Address | None
    log_format: str | None
    log_level: str
    health_signals: re.Pattern[str]
    config: ClusterConfig
    defaults: Settings
    agent: bool | None


def parse_flags(argv: Sequence[str]) -> Flags:
    """The operator's flags. Exits with status 2 on a bad one."""
    parser = build_parser()
    flags = parser.parse_args([re.sub(r"^-(?=[a-z]{2})", "--", word) for word in argv], Flags())
    named = flags.enable_scheme
    added = [*flags.add_scheme, VOLCANO_JOB] if flags.volcano_jobs else flags.add_scheme
    flags.required_kinds = tuple(dict.fromkeys(named + added))
    flags.optional_kinds = () if named else tuple(k for k in USUAL_KINDS if k not in added)
    flags.qps = flags.qps if (flags.qps or 0) > 0 else None
    flags.log_format = flags.log_format or {"console": "text", "json": "json"}.get(flags.encoder)
    flags.config = ClusterConfig(
        domain=os.environ.get("CUSTOM_CLUSTER_DOMAIN", ""),
        gang_scheduler=flags.gang_scheduler_name,
        init_template=_read_template(parser, flags.pytorch_init_container_template_file),
        init_max_tries=flags.pytorch_init_container_max_tries,
    )
    if flags.agent_address and not flags.agent_bind_address:
        flags.agent_bind_address = None, int(flags.agent_address.rpartition(":")[2])
    flags.agent = flags.agent or None  # Off by default still lets a job's settings imply it.
    settings = (field.name for field in fields(Settings) if field.name in flags)
    flags.defaults = Settings(**{name: getattr(flags, name) for name in settings})
    return flags


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="oarlock operator",
        description="Run the controller, in a cluster or from a kubeconfig.",
        usage="%(prog)s [FLAGS]",
        allow_abbrev=False,
    )

    def flag(usage: str, says: str, default: object = None, **more: Any) -> None:
        name, value = usage.split()
        if value == "BOOL":  # Go's spellings, and true if it stands alone.
            more |= {
                "type": partial(_boolean, otherwise=more.get("type")),
                "nargs": "?",
                "const": True,
            }
        shown = f" (default: {default})" if default else ""
        parser.add_argument(name, metavar=value, default=default, help=says + shown, **more)

    flag("--kubeconfig FILE", "Credentials; otherwise KUBECONFIG, ~/.kube/config or the pod's")
    flag("--context NAME", "The kubeconfig context")
    says = "Serve one namespace; otherwise KUBEFLOW_NAMESPACE, or all"
    flag("--namespace NAME", says, type=lambda name: name or None)
    parser.set_defaults(namespace=os.environ.get("KUBEFLOW_NAMESPACE"))
    kinds = _explained(lambda text: list(parse_kinds(text)))
    says = "Serve only these kinds; repeatable"
    flag("--enable-scheme KIND", says, [], action="extend", type=kinds)
    says = "Serve this kind too; switch its own controller off first; repeatable"
    flag("--add-scheme KIND", says, [], action="extend", type=kinds)
    says = "Serve Volcano Jobs too; switch Volcano's job controller off first"
    flag("--volcano-jobs BOOL", says, "false")
    flag("--gang-scheduler-name NAME", "volcano, or the name of a scheduler-plugins scheduler", "")
    flag("--controller-threads N", "Jobs reconciled at once", 32, dest="workers", type=_positive)
    says = "Requests per second; otherwise only 429s slow it"
    flag("--kube-api-qps N", says, dest="qps", type=float)
    flag("--kube-api-burst N", "Requests at once above that rate", 30, dest="burst", type=_positive)
    flag("--leader-elect BOOL", "Act only while holding the Lease", "false")
    flag("--leader-election-id NAME", "The Lease's name", LEASE_NAME, dest="lease_name")
    says = "The Lease's namespace; otherwise the operator's own"
    flag("--leader-election-namespace NAME", says, dest="lease_namespace")
    says = "Serves /metrics; 0 for none"
    flag("--metrics-bind-address ADDRESS", says, ":8080", dest="metrics_address", type=_address)
    says = "Serves /healthz and /readyz; 0 for none"
    flag("--health-probe-bind-address ADDRESS", says, ":8081", dest="probe_address", type=_address)
    says = "Where pods reach this operator; without it, no job gets an agent"
    flag("--agent-address HOST:PORT", says, type=_reachable)
    says = "Serves agents; otherwise that port, on every interface"
    flag("--agent-bind-address ADDRESS", says, type=_address)
    for name, setting in SETTINGS.items():
        if setting.has_flag:
            usage = f"{setting.upstream_flag or f'--{name}'} {setting.syntax.metavar}"
            # Upstream's flags take any text, such as a $(VARIABLE) that is yet to be expanded.
            parse = str if setting.upstream_flag else _explained(setting.syntax.parse)
            says = f"The default of {PREFIX}{name}"
            flag(usage, says, setting.default, dest=name.replace("-", "_"), type=parse)
    says = "The node conditions, labels and taints that move a job off a node, or none"
    signals = _explained(parse_signals)
    flag("--node-health-signals LIST", says, "usual", dest="health_signals", type=signals)
    says = "If it exists, replaces the wait container of PyTorchJob workers"
    flag("--pytorch-init-container-template-file FILE", says, INIT_TEMPLATE_FILE)
    flag("--pytorch-init-container-max-tries N", "MaxTries in that template", 100, type=_positive)
    says = "json or text; otherwise text on a terminal"
    flag("--log-format FORMAT", says, choices=["json", "text"])
    flag("--log-level LEVEL", "debug, info, warning or error", "info", type=_level)
    hidden: Any = {"help": argparse.SUPPRESS}
    parser.add_argument("--zap-encoder", dest="encoder", choices=["json", "console"], **hidden)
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


def _boolean(text: str, otherwise: Callable[[str], object] | None = None) -> object:
    if text.lower() in GO_BOOLEANS:
        return GO_BOOLEANS[text.lower()]
    if otherwise:
        return otherwise(text)
    raise argparse.ArgumentTypeError("must be true or false")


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


def _reachable(text: str) -> str:
    host, _, port = text.rpartition(":")
    if not (host and port.isdecimal() and 0 < int(port) <= 65535):
        raise argparse.ArgumentTypeError("must be HOST:PORT")
    return text


def _address(text: str) -> Address | None:
    if text in ("0", ""):
        return None
    host, _, port = text.rpartition(":")
    if ":" not in text or not port.isdecimal() or int(port) > 65535:
        raise argparse.ArgumentTypeError("must be HOST:PORT, :PORT or 0")
    return host.strip("[]") or None, int(port)
