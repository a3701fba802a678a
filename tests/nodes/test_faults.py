"""What a node does costs no retry. Each fault hits several jobs at once, which saves minutes."""

import time

import pytest

from oarlock.model.text import parse_time
from tests.support.nodes import PATIENCE, assert_named_promptly, causes
from tests.support.operator import Operator, install_rbac, kubeconfig_with
from tests.support.waiting import eventually

pytestmark = [pytest.mark.nodes, pytest.mark.timeout(600)]

PLACES = ("node-1", "node-2")
# A collective that times out before Kubernetes notices anything, and one that never does.
IMPATIENT, PATIENT = {"TIMEOUT": 5}, {"TIMEOUT": 1800}


def start(site, *jobs):
    created = [site.create(job) for job in jobs]
    for job in created:
        assert site.training(job) == PLACES
    return created


def under_both_policies(site, env):
    """With no retry to spend, a wrong verdict would end the job."""
    return [
        site.job(policy.lower(), PLACES, policy, env=env, backoffLimit=0)
        for policy in ("OnFailure", "ExitCode")
    ]


def recover_for_free(site, jobs):
    healed_at = time.time()
    for job in jobs:
        site.training(job, after=healed_at)
    records = site.finish(*jobs)
    assert [record["retries"] for record in records] == [0] * len(jobs)
    return records


def test_a_reboot_costs_no_retry(site):
    charged = site.job("charged", PLACES, env={"TIMEOUT": 3})
    *jobs, charged = start(site, *under_both_policies(site, PATIENT), charged)
    site.nodes["node-2"].off()
    # Its master reports first, and the retry that this costs must be given back.
    site.reach(charged, phase="Restarting")
    site.nodes["node-2"].on()
    jobs.append(charged)
    for record in recover_for_free(site, jobs):
        assert causes(record)[0] in [("NodeRestarted", "node-2"), ("NodeUnreachable", "node-2")]


def test_a_drain_costs_no_retry_and_needs_leave_to_delete_our_empty_dir(site):
    jobs = start(site, *under_both_policies(site, PATIENT))
    assert "--delete-emptydir-data" in site.kubectl("drain", "node-2", check=False).stderr
    site.kubectl("drain", "node-2", "--delete-emptydir-data")
    for job in jobs:
        assert "node-2" not in site.training(job, attempt=1)
    for record in recover_for_free(site, jobs):
        assert causes(record) == [("Evicted", "node-2")]


@pytest.mark.parametrize(
    ("fault", "cure"), [("cut", "join"), pytest.param("freeze", "thaw", marks=pytest.mark.slow)]
)
def test_a_node_that_returns_costs_no_retry_and_no_rank_runs_twice(site, fault, cure):
    hasty, calm = under_both_policies(site, IMPATIENT), site.job("calm", PLACES, env=PATIENT)
    *hasty, calm = start(site, *hasty, calm)
    getattr(site.nodes["node-2"], fault)()
    site.reach(calm, phase="Running", cause="NodeUnreachable", saying="Kubernetes evicts its pods")
    for job in hasty:
        site.reach(
            job, phase="Restarting", cause="NodeUnreachable", saying="until the node returns"
        )
        assert not site.pods(job, attempt=1)

    getattr(site.nodes["node-2"], cure)()
    *restarted, undisturbed = recover_for_free(site, [*hasty, calm])
    assert [causes(record) for record in restarted] == [[("NodeUnreachable", "node-2")]] * 2
    assert not causes(undisturbed)


def test_why_gives_the_command_that_moves_a_job_off_a_dead_node(site):
    timed = site.job("timed", PLACES, settings={"node-timeout": "2s"}, backoffLimit=0)
    charged = site.job("charged", PLACES, env=IMPATIENT, settings={"node-timeout": "2s"})
    waiting, timed, charged = start(site, site.job("waiting", PLACES), timed, charged)
    site.nodes["node-2"].off()
    assert_named_promptly(site, waiting, "node-2")

    why = " ".join(site.oarlock("why", "waiting").stdout.split())
    assert "worker-0: unknown, since node-2 is unreachable" in why
    assert "kubectl delete node node-2" in why
    command = why.partition("`kubectl annotate")[2].partition("`")[0]
    site.server.kubectl("annotate", *command.replace("=30s", "=1s").split())
    for record in recover_for_free(site, [waiting, timed, charged]):
        assert causes(record) == [("NodeUnreachable", "node-2")]


@pytest.mark.slow
def test_a_dead_node_is_seen_with_no_right_to_read_nodes(bare_site, tmp_path):
    site = bare_site
    token = install_rbac(site, one_namespace=True)
    site.kubectl("delete", "deployment", "oarlock")
    kubeconfig = kubeconfig_with(site.server, tmp_path, {"token": token})
    with Operator(site.server, f"--namespace={site.namespace}", kubeconfig=kubeconfig):
        (job,) = start(site, site.job("blind", PLACES, settings={"node-timeout": "5s"}))
        site.nodes["node-1"].off()
        assert_named_promptly(site, job, "node-1")
        assert causes(*recover_for_free(site, [job])) == [("NodeUnreachable", "node-1")]


@pytest.mark.slow
def test_by_default_an_eviction_from_a_cut_off_node_starts_no_second_copy(site):
    soon = [{"key": "node.kubernetes.io/unreachable", "operator": "Exists", "effect": "NoExecute"}]
    soon[0]["tolerationSeconds"] = 1
    (job,) = start(site, site.job("train", PLACES, pod_spec={"tolerations": soon}, backoffLimit=0))
    site.nodes["node-2"].cut()
    site.reach(job, phase="Restarting", cause="NodeUnreachable")
    gone_by = parse_time(site.get("pods", "train-worker-0")["metadata"]["deletionTimestamp"])
    eventually(lambda: site.beats(job)[-1].at > gone_by + 12, PATIENCE)
    assert list(site.pods(job)) == ["train-worker-0"]

    site.nodes["node-2"].join()
    recover_for_free(site, [job])


@pytest.mark.slow
def test_a_pod_that_is_bound_to_a_node_that_just_died_names_it(site):
    site.nodes["node-2"].off()
    job = site.create(site.job("late", PLACES, settings={"node-timeout": "3s"}, backoffLimit=0))
    assert causes(*recover_for_free(site, [job])) == [("NodeUnreachable", "node-2")]


@pytest.mark.slow
def test_peers_follow_a_master_that_outlives_a_reboot(site):
    (job,) = start(site, site.job("always", PLACES, "Always"))
    site.nodes["node-1"].off()
    site.nodes["node-1"].on()
    site.training(job, attempt=1)
    record = site.status(job)["oarlock"]
    assert (causes(record), record["retries"]) == ([("NodeRestarted", "node-1")], 0)
