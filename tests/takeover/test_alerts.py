"""The events and metrics that alerts on upstream are written against."""

from tests.support.manifests import pytorch_job
from tests.support.waiting import eventually


def test_upstreams_events_and_controller_metrics_are_there(cluster):
    job = cluster.create(pytorch_job())
    cluster.start(*cluster.pods(job, 3))
    cluster.finish("train-worker-1", code=3)
    cluster.pods(job, 3, attempt=1)
    wanted = {"SuccessfulCreateService", "SuccessfulCreatePod", "SuccessfulDeletePod"}
    eventually(lambda: set(cluster.events(job, of_pods=True)) == {*wanted, "ExitedWithCode"})
    messages = {event["message"] for event in cluster.list("events").values()}
    assert "Created pod: train-master-0, train-worker-0, train-worker-1" in messages
    assert f"Pod: {cluster.namespace}.train-worker-1 exited with code 3" in messages

    metric, name = cluster.operator.metric, "pytorchjob-controller"
    assert metric("controller_runtime_reconcile_total", controller=name) > 0
    assert metric("controller_runtime_reconcile_time_seconds_count", controller=name) > 0
    assert metric("rest_client_requests_total", code="201", method="POST") >= 6
    assert metric("leader_election_master_status") == 1
    page = cluster.operator.get("/metrics")
    assert 'controller_runtime_reconcile_errors_total{controller="tfjob-controller"}' in page
    assert "workqueue_depth{" in page
