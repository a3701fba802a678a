"""Small builders of job manifests. Each returns a fresh dict that a test may edit."""

IMAGE = "python:3.11-slim"

# Each Kubeflow kind's field of replica specs, and the name of its training container.
KUBEFLOW = {
    "PyTorchJob": ("pytorchReplicaSpecs", "pytorch"),
    "TFJob": ("tfReplicaSpecs", "tensorflow"),
    "MPIJob": ("mpiReplicaSpecs", "mpi"),
    "MXJob": ("mxReplicaSpecs", "mxnet"),
    "XGBoostJob": ("xgbReplicaSpecs", "xgboost"),
    "PaddleJob": ("paddleReplicaSpecs", "paddle"),
    "JAXJob": ("jaxReplicaSpecs", "jax"),
}


def template(script="pass", container="pytorch", **pod_spec):
    """A pod template whose one container runs `python -c SCRIPT`."""
    main = {"name": container, "image": IMAGE, "command": ["python", "-c", script]}
    return {"spec": {"containers": [main], **pod_spec}}


def role(replicas=1, script="pass", restart=None, container="pytorch", **pod_spec):
    """One entry of a Kubeflow job's replica specs."""
    policy = {"restartPolicy": restart} if restart else {}
    return {"replicas": replicas, **policy, "template": template(script, container, **pod_spec)}


def kubeflow_job(kind, name, roles, *, namespace=None, spec=None, **run_policy):
    """`roles` maps a role's name to `role(...)`, or just to its number of replicas."""
    field, container = KUBEFLOW[kind]
    replica_specs = {
        key: role(value, container=container) if isinstance(value, int) else value
        for key, value in roles.items()
    }
    policy = {"runPolicy": run_policy} if run_policy else {}
    body = {field: replica_specs, **policy, **(spec or {})}
    return _manifest("kubeflow.org/v1", kind, name, namespace, body)


def pytorch_job(name="train", workers=2, master=True, *, script="pass", restart=None, **options):
    """Every replica runs `script`. `options` are those of `kubeflow_job`."""
    sizes = {"Master": int(master), "Worker": workers}
    roles = {key: role(size, script, restart) for key, size in sizes.items() if size}
    return kubeflow_job("PyTorchJob", name, roles, **options)


def mpi_v2_job(name="train", workers=2, *, spec=None, **run_policy):
    """An MPIJob of v2beta1, whose workers run the default sshd."""
    roles = {"Launcher": role(1, container="mpi"), "Worker": role(workers, container="mpi")}
    del roles["Worker"]["template"]["spec"]["containers"][0]["command"]
    job = kubeflow_job("MPIJob", name, roles, spec=spec, **run_policy)
    return job | {"apiVersion": "kubeflow.org/v2beta1"}


def task(name, replicas=1, script="pass", restart="Never", **fields):
    """One task of a Volcano Job. `fields` are the task's own, such as `policies`."""
    pod = template(script, "main", restartPolicy=restart)
    return {"name": name, "replicas": replicas, "template": pod, **fields}


def volcano_job(name="train", tasks=None, *, namespace=None, **spec):
    """By default, a master and two workers."""
    tasks = [task("master"), task("worker", 2)] if tasks is None else tasks
    return _manifest("batch.volcano.sh/v1alpha1", "Job", name, namespace, {"tasks": tasks, **spec})


def _manifest(api_version, kind, name, namespace, spec):
    metadata = {"name": name, **({"namespace": namespace} if namespace else {})}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec}
