"""A user of Trainer's SDK. It runs in the SDK's own environment, and prints what it saw."""

import json
import sys

from kubeflow.common.types import KubernetesBackendConfig
from kubeflow.trainer import CustomTrainer, TrainerClient


def train():
    import time

    import torch
    import torch.distributed as dist

    dist.init_process_group("gloo")
    total = torch.tensor(dist.get_rank() + 1)
    dist.all_reduce(total)
    print(f"sum={int(total)}")
    dist.destroy_process_group()
    time.sleep(3)  # Longer than the SDK's polling interval.


def main(kubeconfig, namespace):
    client = TrainerClient(KubernetesBackendConfig(config_file=kubeconfig, namespace=namespace))
    seen = {"runtimes": [runtime.name for runtime in client.list_runtimes()]}
    name = client.train(trainer=CustomTrainer(func=train, num_nodes=2))
    waiting = {"timeout": 200, "polling_interval": 1}
    seen["first"] = client.wait_for_job_status(name, {"Running", "Complete"}, **waiting).status
    job = client.wait_for_job_status(name, **waiting)
    seen["last"] = job.status
    seen["steps"] = {step.name: step.status for step in job.steps}
    seen["logs"] = [list(client.get_job_logs(name, step=step)) for step in seen["steps"]]
    seen["events"] = [(e.involved_object_kind, e.message) for e in client.get_job_events(name)]
    seen["listed"] = [found.name for found in client.list_jobs()] == [name]
    client.delete_job(name)
    seen["left"] = len(client.list_jobs())
    print(json.dumps(seen))


if __name__ == "__main__":
    main(*sys.argv[1:])
