"""What `why` says about nodes, from a stored status alone."""

from oarlock.client.read.diagnosis import diagnose
from tests.lifecycle.bench import Bench
from tests.support.manifests import pytorch_job


def why(job, local=False):
    return str(diagnose(job.manifest, "train", local=local))


def crashed_on(*nodes):
    job = Bench(pytorch_job(restart="OnFailure", namespace="team"))
    for node in nodes:
        job.wait(60).start().change("worker-0", node=node).exit("worker-0", code=1).reap()
    return job


def test_a_node_is_suspected_only_if_it_had_most_of_several_failures():
    assert "2 of the last 3 failures were on the node a." in why(crashed_on("a", "b", "a"))
    assert "kubectl cordon a" in why(crashed_on("a", "a"))
    for job in (crashed_on("a"), crashed_on("a", "b", "a", "b")):
        assert "failures were on" not in why(job)
    assert "failures were on" not in why(crashed_on("localhost", "localhost"), local=True)


def test_the_node_timeout_is_offered_only_while_the_job_waits_without_one():
    def silenced(**settings):
        job = Bench(pytorch_job(restart="OnFailure", namespace="team"), **settings).start()
        return job.change("worker-0", node="gpu-7", unreachable_at=job.now)

    offer = (
        "kubectl annotate --overwrite pytorchjobs.kubeflow.org train -n team oarlock/node-timeout"
    )
    assert offer in why(silenced())
    assert "kubectl delete node gpu-7" in why(silenced())
    assert "kubectl annotate" not in why(silenced(node_timeout="1m"))
