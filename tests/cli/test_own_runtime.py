"""A TrainJob that cannot be understood without the runtime that it names."""

from oarlock.model.archive import LOG, Entry, config_map_name, with_entries
from tests.support.replicated import replicated, runtime, trainjob


def test_a_local_runs_training_container_goes_unnamed(oarlock, save):
    own = runtime(replicated("node", script="echo hello", step="trainer"))
    ran = oarlock("run", "--run-dir", "out", save(own, trainjob(1, "own"))).out
    assert oarlock("logs", "out").out == "node-0-0 | hello\n"
    assert "node-0-0 | hello\n" in ran


def test_the_kept_log_of_its_training_container_is_found(oarlock, cluster):
    cluster.create(runtime())
    job = cluster.create(trainjob(1, "own"))
    [pod] = cluster.pods(job, 1)
    cluster.finish(pod)
    cluster.wait(job, phase="Succeeded")
    cluster.delete("pods", pod, grace=0)
    kept = with_entries({}, [Entry(LOG, 0, "node-0-0", "2026-01-01T00:00:00.000000000Z hello")])
    name = config_map_name("train", job["metadata"]["uid"])
    cluster.create({"kind": "ConfigMap", "metadata": {"name": name}, "data": kept})
    assert oarlock("logs", "train", "-c", "node").out == "node-0-0 | hello\n"
