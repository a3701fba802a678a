"""Manifests that Training Operator accepts and runs, each with a word of our warning."""

from tests.support.manifests import kubeflow_job, pytorch_job, role


def _elastic(name, **policy):
    return pytorch_job(name, master=False, spec={"elasticPolicy": policy})


def borderline():
    unset = role(1) | {"restartPolicy": ""}
    return [
        (pytorch_job("clean-lower", cleanPodPolicy="none"), "deletes every pod"),
        (pytorch_job("clean-empty", cleanPodPolicy=""), "deletes every pod"),
        (kubeflow_job("PyTorchJob", "restart-empty", {"Master": unset}), "default applies"),
        (pytorch_job("ttl", ttlSecondsAfterFinished=-1), "as soon as it ends"),
        (pytorch_job("nproc-empty", spec={"nprocPerNode": ""}), "default applies"),
        (pytorch_job("nproc-variable", spec={"nprocPerNode": "$(N)"}), "only in the pod"),
        (_elastic("static", rdzvBackend="static"), "goes to torchrun"),
        (_elastic("from-zero", minReplicas=0, maxReplicas=2), "counts as 1"),
        (_elastic("j" * 54, minReplicas=1, maxReplicas=11), "cannot scale up"),
        (kubeflow_job("TFJob", "board", {"Worker": 1, "Tensorboard": 1}), "until the job ends"),
        (kubeflow_job("TFJob", "servers", {"PS": 1}), None),
        (kubeflow_job("TFJob", "policy", {"Worker": 1}, spec={"successPolicy": "x"}), "no effect"),
        (
            kubeflow_job(
                "MPIJob", "slots", {"Launcher": 1, "Worker": 1}, spec={"slotsPerWorker": 0}
            ),
            "counts as 1",
        ),
    ]
