"""The marks on a Node that --node-health-signals takes for a fault."""

import re
from fnmatch import translate

# Only faults that a job will not survive, or that announce the node's end.
USUAL_SIGNALS = {
    "node-problem-detector": (
        "condition:KernelDeadlock=True",
        "condition:ReadonlyFilesystem=True",
        "condition:XfsShutdown=True",
        "condition:CperHardwareErrorFatal=True",
    ),
    "NVIDIA NVSentinel": (
        "condition:Gpu*Watch=True",
        "condition:SysLogsXIDError=True",
        "condition:SysLogsSXIDError=True",
        "condition:SysLogsGPUFallenOff=True",
        "condition:NVSwitchFatalError=True",
        "label:dgxc.nvidia.com/nvsentinel-state=quarantined",
    ),
    "EKS node monitoring agent": (
        "condition:AcceleratedHardwareReady=False",
        "condition:KernelReady=False",
        "condition:NetworkingReady=False",
        "condition:StorageReady=False",
    ),
    "SageMaker HyperPod": ("label:sagemaker.amazonaws.com/node-health-status=Unschedulable*",),
    "GKE": (
        "label:cloud.google.com/active-node-maintenance=ONGOING",
        "taint:cloud.google.com/impending-node-termination=*",
    ),
    "IBM Autopilot": ("label:autopilot.ibm.com/gpuhealth=EVICT",),
}

_SIGNAL = re.compile(
    r"condition:[\w./*-]+=(True|False|Unknown)|(label|taint):[\w./*-]+(=[\w.*-]*)?"
)


def parse_signals(text: str) -> re.Pattern[str]:
    """A pattern for the marks, such as `label:gpu=bad`, that a list of signals names."""
    signals: list[str] = []
    for signal in filter(None, map(str.strip, text.split(","))):
        if signal == "usual":
            signals += (usual for of_vendor in USUAL_SIGNALS.values() for usual in of_vendor)
        elif _SIGNAL.fullmatch(signal):
            signals.append(signal if "=" in signal else f"{signal}=*")
        elif signal != "none":
            raise ValueError(
                f"{signal!r} is not a signal: use condition:TYPE=True, condition:TYPE=False,"
                " label:KEY[=VALUE], taint:KEY[=VALUE], usual or none"
            )
    return re.compile("|".join(map(translate, signals)) or "(?!)")
