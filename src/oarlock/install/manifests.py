"""What `oarlock manifests` prints. deploy/ holds the same as a kustomize base."""

from collections.abc import Iterable, Iterator, Sequence

from oarlock.kinds.crd import crds_of
from oarlock.kinds.kind import Kind
from oarlock.kinds.owned import binding
from oarlock.kinds.registry import KINDS
from oarlock.kube.resources import CRDS, NETWORK_POLICIES, ROLES, SECRETS
from oarlock.model.cluster import ClusterConfig
from oarlock.model.job import Json
from oarlock.model.podspec import new_object
from .permissions import LEASE_PERMISSION, READ, Permission, permissions

NAME = "oarlock"
# Upstream's, so that an upstream operator which elects a leader never leads beside ours.
LEASE_NAME = "1ca428e5.training-operator.kubeflow.org"
# The reason of the event with which the operator leaves a job to another controller.
RIVAL_EVENT = "RivalController"
# In the operator's own namespace: the certificate by which agents know it.
AGENT_SECRET = "oarlock-agents"
AGENT_PORT = 8443
# For its FlowSchema.
OLDEST_KUBERNETES = (1, 29)
_PORTS = {"metrics": 8080, "probes": 8081, "agents": AGENT_PORT}
_CONFIG_FOLDER = "/etc/config"
INIT_TEMPLATE_FILE = f"{_CONFIG_FOLDER}/initContainer.yaml"
USUAL_KINDS = tuple(kind for kind in KINDS if not kind.opt_in)

_LABELS = {"app.kubernetes.io/name": NAME}
_TEMPLATE_EXAMPLE = """\
# To replace the container in which PyTorchJob workers wait, rename this key to
# initContainer.yaml and restart the operator.
- name: init-pytorch
  image: {{.InitContainerImage}}
  command:
    - sh
    - -c
    - for try in $(seq {{.MaxTries}}); do nslookup {{.MasterAddr}} && exit; sleep 2; done; exit 1
"""


def manifests(
    *,
    image: str | None,
    namespace: str = "kubeflow",
    create_namespace: bool = False,
    one_namespace: bool = False,
    kinds: Sequence[Kind] | None = None,
    gang_scheduler: str = "",
    aggregate_roles: bool = False,
    extra_arguments: Sequence[str] = (),
) -> list[Json]:
    """The objects that install the operator. Without an image, the CRDs alone."""
    kinds = kinds or USUAL_KINDS
    crds = crds_of(kinds)
    if image is None:
        return crds
    arguments = ["--leader-elect", f"--agent-address={NAME}.$(POD_NAMESPACE).svc:{AGENT_PORT}"]
    if {kind for kind in kinds if not kind.opt_in} != set(USUAL_KINDS):
        arguments += [f"--enable-scheme={kind.title.lower()}" for kind in kinds]
    else:
        arguments += filter(None, (kind.enable_flag for kind in kinds))
    if one_namespace:
        arguments.append(f"--namespace={namespace}")
    if gang_scheduler:
        arguments.append(f"--gang-scheduler-name={gang_scheduler}")
    arguments += extra_arguments
    example = {"initContainer.yaml.example": _TEMPLATE_EXAMPLE}
    ports = [{"name": "monitoring-port", "port": _PORTS["metrics"], "targetPort": "metrics"}]
    ports.append({"name": "tls-agents", "port": AGENT_PORT, "targetPort": "agents"})
    objects = [
        new_object("v1", "ServiceAccount", NAME),
        *_operator_roles(kinds, gang_scheduler, namespace, one_namespace),
    ]
    if not one_namespace:
        objects += [*_user_roles(kinds, aggregate_roles), _lease_priority(namespace)]
    objects += [
        new_object("v1", "ConfigMap", f"{NAME}-config", data=example),
        new_object("v1", "Service", NAME, spec={"selector": _LABELS, "ports": ports}),
        _network_policy(),
        *(obj for kind in kinds for obj in kind.install_objects()),
        _deployment(image, arguments),
    ]
    for obj in objects:
        obj["metadata"]["labels"] = _LABELS | obj["metadata"].get("labels", {})
        if not obj["kind"].startswith(("Cluster", "FlowSchema")):
            obj["metadata"]["namespace"] = namespace
    # Applying a Namespace strips the labels of an earlier apply, even with --server-side.
    created = [new_object("v1", "Namespace", namespace)] if create_namespace else []
    return [*crds, *created, *objects]


def _operator_roles(
    kinds: Sequence[Kind], gang_scheduler: str, namespace: str, one_namespace: bool
) -> Iterator[Json]:
    wanted = [
        permission
        for permission in permissions(kinds, ClusterConfig(gang_scheduler=gang_scheduler))
        if permission.resource.namespaced or not one_namespace
    ]
    rules = _rules(wanted)
    for rule in rules:
        if rule["resources"] == [CRDS.plural]:
            rule["resourceNames"] = [f"{kind.plural}.{kind.group}" for kind in kinds]
    # A name cannot be given for what is yet to be created.
    read, create = _rules(Permission(SECRETS, (verb,)) for verb in ("get", "create"))
    account = {"kind": "ServiceAccount", "name": NAME, "namespace": namespace}
    for scope, name, granted in (
        ("Role" if one_namespace else "ClusterRole", NAME, rules),
        ("Role", f"{NAME}-lease", _rules([LEASE_PERMISSION])),
        ("Role", AGENT_SECRET, [read | {"resourceNames": [AGENT_SECRET]}, create]),
    ):
        yield new_object(ROLES.api_version, scope, name, rules=granted)
        bound = binding(name, account, scope)
        yield new_object(ROLES.api_version, f"{scope}Binding", name, **bound)


def _user_roles(kinds: Sequence[Kind], aggregate: bool) -> Iterator[Json]:
    """Roles that aggregate into Kubeflow's profiles, and with `aggregate` into Kubernetes' own."""
    resources = [kind.resource for kind in kinds]
    write = ("create", "update", "patch", "delete", "deletecollection")
    view = [Permission(resource, READ, part) for resource in resources for part in (None, "status")]
    # Whoever writes a job must be able to see the runtimes that it may name.
    view += [Permission(resource, READ) for kind in kinds for resource in kind.reads]
    edit = [*view, *(Permission(resource, write) for resource in resources)]
    edit += [Permission(resource, ("get", "update", "patch"), "scale") for resource in resources]
    for level, granted in (("admin", edit), ("edit", edit), ("view", view)):
        role = new_object(ROLES.api_version, "ClusterRole", f"{NAME}-{level}")
        labels = {f"rbac.authorization.kubeflow.org/aggregate-to-kubeflow-{level}": "true"}
        if aggregate:
            labels[f"{ROLES.group}/aggregate-to-{level}"] = "true"
        role["metadata"]["labels"] = labels
        yield role | {"rules": _rules(granted)}


def _lease_priority(namespace: str) -> Json:
    """Keeps the server from queueing a renewal of the lease behind our own pod creations."""
    account = {"kind": "ServiceAccount", "serviceAccount": {"name": NAME, "namespace": namespace}}
    leases = _rules([LEASE_PERMISSION])[0] | {"namespaces": [namespace]}
    spec = {
        "priorityLevelConfiguration": {"name": "leader-election"},
        "matchingPrecedence": 200,
        "distinguisherMethod": {"type": "ByUser"},
        "rules": [{"subjects": [account], "resourceRules": [leases]}],
    }
    return new_object("flowcontrol.apiserver.k8s.io/v1", "FlowSchema", f"{NAME}-lease", spec=spec)


def _rules(granted: Iterable[Permission]) -> list[Json]:
    names: dict[tuple[str, tuple[str, ...]], list[str]] = {}
    for permission in granted:
        names.setdefault((permission.resource.group, permission.verbs), []).append(permission.name)
    return [
        {"apiGroups": [group], "resources": resources, "verbs": list(verbs)}
        for (group, verbs), resources in names.items()
    ]


def _network_policy() -> Json:
    """Kubeflow closes its namespace to all others, and so to agents.

    A policy also closes every port that it leaves out, so this one names the metrics port too.
    """
    ports = [{"protocol": "TCP", "port": port} for port in _PORTS.values()]
    spec = {
        "podSelector": {"matchLabels": _LABELS},
        "policyTypes": ["Ingress"],
        "ingress": [{"ports": ports}],
    }
    return new_object(NETWORK_POLICIES.api_version, NETWORK_POLICIES.kind, NAME, spec=spec)


def _deployment(image: str, arguments: list[str]) -> Json:
    own_namespace = {"fieldRef": {"fieldPath": "metadata.namespace"}}
    container = {
        "name": "operator",
        "image": image,
        "imagePullPolicy": "IfNotPresent",
        "command": ["oarlock", "operator"],
        "args": arguments,
        "env": [{"name": "POD_NAMESPACE", "valueFrom": own_namespace}],
        "ports": [{"name": name, "containerPort": port} for name, port in _PORTS.items()],
        "startupProbe": _probe("/healthz", periodSeconds=2, failureThreshold=60),
        "livenessProbe": _probe("/healthz", periodSeconds=20),
        "readinessProbe": _probe("/readyz", periodSeconds=5),
        "resources": {"requests": {"cpu": "100m", "memory": "128Mi"}, "limits": {"memory": "2Gi"}},
        "securityContext": {
            "allowPrivilegeEscalation": False,
            "capabilities": {"drop": ["ALL"]},
            "readOnlyRootFilesystem": True,
        },
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "volumeMounts": [{"name": "config", "mountPath": _CONFIG_FOLDER}],
    }
    apart = {
        "maxSkew": 1,
        "topologyKey": "kubernetes.io/hostname",
        "whenUnsatisfiable": "ScheduleAnyway",
        "labelSelector": {"matchLabels": _LABELS},
    }
    pod = {
        "serviceAccountName": NAME,
        # The image names its user, since OpenShift refuses a pod that does.
        "securityContext": {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}},
        "topologySpreadConstraints": [apart],
        "containers": [container],
        "volumes": [{"name": "config", "configMap": {"name": f"{NAME}-config", "optional": True}}],
    }
    template = {"metadata": {"labels": _LABELS | {"sidecar.istio.io/inject": "false"}}, "spec": pod}
    spec = {"replicas": 2, "selector": {"matchLabels": _LABELS}, "template": template}
    return new_object("apps/v1", "Deployment", NAME, spec=spec)


def _probe(path: str, **timing: int) -> Json:
    return {"httpGet": {"path": path, "port": "probes"}, "timeoutSeconds": 5, **timing}
