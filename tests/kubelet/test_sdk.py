"""Kubeflow's own Python SDK, against Oarlock."""

import pytest

pytestmark = pytest.mark.kubelet

IMAGE = "pytorch/pytorch:sdk"


def train():
    import torch
    import torch.distributed as dist

    dist.init_process_group("gloo")
    total = torch.tensor(dist.get_rank() + 1)
    dist.all_reduce(total)
    print(f"sum={int(total)}")
    dist.destroy_process_group()


def test_the_sdk_creates_a_job_from_a_function_and_manages_it(live):
    from kubeflow.training import TrainingClient  # Slow to import, and other tiers collect this.

    live.server.load_image(IMAGE)
    sdk = TrainingClient(config_file=str(live.server.kubeconfig), namespace=live.namespace)
    sdk.create_job(name="sdk", train_func=train, base_image=IMAGE, num_workers=2)
    sdk.wait_for_job_conditions("sdk", wait_timeout=180, polling_interval=1)

    assert sdk.is_job_created("sdk") and sdk.is_job_succeeded("sdk")
    assert not (
        sdk.is_job_running("sdk") or sdk.is_job_restarting("sdk") or sdk.is_job_failed("sdk")
    )
    assert [each.metadata.name for each in sdk.list_jobs()] == ["sdk"]
    assert sdk.get_job_pod_names("sdk") == ["sdk-master-0", "sdk-worker-0"]
    logs, events = sdk.get_job_logs("sdk", verbose=True)
    assert list(logs) == ["sdk-master-0"] and "sum=3" in logs["sdk-master-0"]
    assert any("succeeded" in line for line in events["pytorchjob/sdk"])

    job = sdk.get_job("sdk")
    job.spec.run_policy.clean_pod_policy = "All"
    sdk.update_job(job, "sdk")
    live.pods(live.get("pytorchjobs", "sdk"), count=0)
    sdk.delete_job("sdk")
    assert sdk.list_jobs() == []
