"""The fields of a pod template in Kubernetes 1.34.

A table, since models of this size would cost every command tens of milliseconds to build.
A type is `str`, `int`, `bool`, `dict` (a mapping that we do not look into), `[item]`, a tuple
of allowed strings, or one of the classes below.
"""

from dataclasses import dataclass
from enum import Enum, auto


class Special(Enum):
    QUANTITY = auto()
    PORT = auto()  # a number or a name
    WORDS = auto()  # a command or its arguments


class MapOf:
    def __init__(self, values: object) -> None:
        self.values = values


@dataclass(frozen=True, slots=True)
class Shape:
    fields: dict[str, object]
    required: tuple[str, ...]


def _shape(*required: str, **fields: object) -> Shape:
    return Shape(fields, required)


_STRINGS = MapOf(str)
_QUANTITIES = MapOf(Special.QUANTITY)

_METADATA = _shape(
    annotations=_STRINGS,
    creationTimestamp=str,
    deletionGracePeriodSeconds=int,
    deletionTimestamp=str,
    finalizers=[str],
    generateName=str,
    generation=int,
    labels=_STRINGS,
    managedFields=[dict],
    name=str,
    namespace=str,
    ownerReferences=[dict],
    resourceVersion=str,
    selfLink=str,
    uid=str,
)

_FIELD_REF = _shape("fieldPath", apiVersion=str, fieldPath=str)
_RESOURCE_REF = _shape("resource", containerName=str, divisor=Special.QUANTITY, resource=str)
_KEY_REF = _shape("name", "key", key=str, name=str, optional=bool)
_OBJECT_REF = _shape("name", name=str, optional=bool)

_ENV_SOURCE = _shape(
    configMapKeyRef=_KEY_REF,
    fieldRef=_FIELD_REF,
    fileKeyRef=_shape(
        "key", "path", "volumeName", key=str, optional=bool, path=str, volumeName=str
    ),
    resourceFieldRef=_RESOURCE_REF,
    secretKeyRef=_KEY_REF,
)

_RESOURCES = _shape(claims=[dict], limits=_QUANTITIES, requests=_QUANTITIES)

_SECURITY: dict[str, object] = {
    "appArmorProfile": dict,
    "runAsGroup": int,
    "runAsNonRoot": bool,
    "runAsUser": int,
    "seLinuxOptions": dict,
    "seccompProfile": dict,
    "windowsOptions": dict,
}

_ACTIONS: dict[str, object] = {
    "exec": _shape(command=Special.WORDS),
    "httpGet": _shape(
        "port", host=str, httpHeaders=[dict], path=str, port=Special.PORT, scheme=str
    ),
    "tcpSocket": _shape("port", host=str, port=Special.PORT),
}
_HOOK = _shape(**_ACTIONS, sleep=_shape(seconds=int))
_PROBE = _shape(
    **_ACTIONS,
    failureThreshold=int,
    grpc=_shape("port", port=int, service=str),
    initialDelaySeconds=int,
    periodSeconds=int,
    successThreshold=int,
    terminationGracePeriodSeconds=int,
    timeoutSeconds=int,
)

_PORT = _shape(
    "containerPort",
    containerPort=int,
    hostIP=str,
    hostPort=int,
    name=str,
    protocol=("TCP", "UDP", "SCTP"),
)

_MOUNT = _shape(
    "name",
    "mountPath",
    mountPath=str,
    mountPropagation=("None", "HostToContainer", "Bidirectional"),
    name=str,
    readOnly=bool,
    recursiveReadOnly=str,
    subPath=str,
    subPathExpr=str,
)

CONTAINER = _shape(
    "name",
    "image",
    args=Special.WORDS,
    command=Special.WORDS,
    env=[_shape("name", name=str, value=str, valueFrom=_ENV_SOURCE)],
    envFrom=[_shape(configMapRef=_OBJECT_REF, prefix=str, secretRef=_OBJECT_REF)],
    image=str,
    imagePullPolicy=("Always", "IfNotPresent", "Never"),
    lifecycle=_shape(postStart=_HOOK, preStop=_HOOK, stopSignal=str),
    livenessProbe=_PROBE,
    name=str,
    ports=[_PORT],
    readinessProbe=_PROBE,
    resizePolicy=[dict],
    resources=_RESOURCES,
    restartPolicy=str,
    restartPolicyRules=[dict],
    securityContext=_shape(
        **_SECURITY,
        allowPrivilegeEscalation=bool,
        capabilities=_shape(add=[str], drop=[str]),
        privileged=bool,
        procMount=str,
        readOnlyRootFilesystem=bool,
    ),
    startupProbe=_PROBE,
    stdin=bool,
    stdinOnce=bool,
    terminationMessagePath=str,
    terminationMessagePolicy=("File", "FallbackToLogsOnError"),
    tty=bool,
    volumeDevices=[_shape("name", "devicePath", devicePath=str, name=str)],
    volumeMounts=[_MOUNT],
    workingDir=str,
)

_KEY_FILES = [_shape("key", "path", key=str, mode=int, path=str)]
_FIELD_FILES = [
    _shape("path", fieldRef=_FIELD_REF, mode=int, path=str, resourceFieldRef=_RESOURCE_REF)
]
_PROJECTED_KEYS = _shape("name", items=_KEY_FILES, name=str, optional=bool)
_PROJECTION = _shape(
    clusterTrustBundle=dict,
    configMap=_PROJECTED_KEYS,
    downwardAPI=_shape(items=_FIELD_FILES),
    podCertificate=dict,
    secret=_PROJECTED_KEYS,
    serviceAccountToken=_shape("path", audience=str, expirationSeconds=int, path=str),
)

_VOLUME = _shape(
    "name",
    name=str,
    configMap=_shape("name", defaultMode=int, items=_KEY_FILES, name=str, optional=bool),
    downwardAPI=_shape(defaultMode=int, items=_FIELD_FILES),
    emptyDir=_shape(medium=str, sizeLimit=Special.QUANTITY),
    hostPath=_shape("path", path=str, type=str),
    nfs=_shape("server", "path", path=str, readOnly=bool, server=str),
    persistentVolumeClaim=_shape("claimName", claimName=str, readOnly=bool),
    projected=_shape(defaultMode=int, sources=[_PROJECTION]),
    secret=_shape("secretName", defaultMode=int, items=_KEY_FILES, optional=bool, secretName=str),
    awsElasticBlockStore=dict,
    azureDisk=dict,
    azureFile=dict,
    cephfs=dict,
    cinder=dict,
    csi=dict,
    ephemeral=dict,
    fc=dict,
    flexVolume=dict,
    flocker=dict,
    gcePersistentDisk=dict,
    gitRepo=dict,
    glusterfs=dict,
    image=dict,
    iscsi=dict,
    photonPersistentDisk=dict,
    portworxVolume=dict,
    quobyte=dict,
    rbd=dict,
    scaleIO=dict,
    storageos=dict,
    vsphereVolume=dict,
)

POD = _shape(
    "containers",
    activeDeadlineSeconds=int,
    affinity=_shape(nodeAffinity=dict, podAffinity=dict, podAntiAffinity=dict),
    automountServiceAccountToken=bool,
    containers=[CONTAINER],
    dnsConfig=_shape(nameservers=[str], options=[dict], searches=[str]),
    dnsPolicy=("ClusterFirst", "ClusterFirstWithHostNet", "Default", "None"),
    enableServiceLinks=bool,
    ephemeralContainers=[dict],
    hostAliases=[_shape("ip", hostnames=[str], ip=str)],
    hostIPC=bool,
    hostNetwork=bool,
    hostPID=bool,
    hostUsers=bool,
    hostname=str,
    hostnameOverride=str,
    imagePullSecrets=[_shape(name=str)],
    initContainers=[CONTAINER],
    nodeName=str,
    nodeSelector=_STRINGS,
    os=_shape(name=str),
    overhead=_QUANTITIES,
    preemptionPolicy=str,
    priority=int,
    priorityClassName=str,
    readinessGates=[dict],
    resourceClaims=[dict],
    resources=_RESOURCES,
    restartPolicy=("Always", "OnFailure", "Never"),
    runtimeClassName=str,
    schedulerName=str,
    schedulingGates=[dict],
    securityContext=_shape(
        **_SECURITY,
        fsGroup=int,
        fsGroupChangePolicy=str,
        seLinuxChangePolicy=str,
        supplementalGroups=[int],
        supplementalGroupsPolicy=str,
        sysctls=[_shape("name", name=str, value=str)],
    ),
    serviceAccount=str,
    serviceAccountName=str,
    setHostnameAsFQDN=bool,
    shareProcessNamespace=bool,
    subdomain=str,
    terminationGracePeriodSeconds=int,
    tolerations=[_shape(effect=str, key=str, operator=str, tolerationSeconds=int, value=str)],
    topologySpreadConstraints=[dict],
    volumes=[_VOLUME],
)

TEMPLATE = _shape("spec", metadata=_METADATA, spec=POD)
