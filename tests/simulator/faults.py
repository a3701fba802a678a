"""What can go wrong in the simulated world. `simulate(seed)` is deterministic.

It raises AssertionError where a promise is broken.
"""

from copy import deepcopy
from random import Random

from oarlock.kinds.registry import kind_of, state_of
from oarlock.model.cause import Cause, Obstacle
from oarlock.model.plan import Create
from oarlock.model.stacks import RESTART_REQUEST, restart_request
from oarlock.model.state import Phase, State
from oarlock.model.text import format_time
from oarlock.pods.draft import ATTEMPT_LABEL, MAIN_CONTAINERS_ANNOTATION, SHAPE_ANNOTATION
from tests.simulator.jobs import random_job
from tests.simulator.operator import Operator
from tests.simulator.referee import Referee
from tests.simulator.world import EPOCH, World
from tests.support.manifests import pytorch_job

CHAOS_LASTS = 70
INVALID = {"oarlock/stall-after": "soon"}


def _healthy(world):
    pods = (pod for pod in world.pods.values() if pod.node not in world.silent)
    return [pod for pod in pods if pod.run.fate is None]


def _on_a_running_pod(fault):
    def strike(world):
        if running := [pod for pod in _healthy(world) if pod.run.started]:
            fault(world, world.random.choice(running))

    return strike


def _lose_node(world, pod):
    if len(world.silent) < 2:
        world.lose_node(pod)


def _cut_link(world, pod):
    if pod.agent:
        pod.agent.cut_off_until = world.now + world.random.choice([2, 15, 60])


def _delete(world):
    if healthy := _healthy(world):
        world.delete(pod := world.random.choice(healthy), "disrupted")
        world.spread(pod, politely=True)


def _collect(world):
    for pod in list(world.pods.values()):
        if pod.node not in world.silent and not world.observed[pod.name].alive:
            pod.run.fate = "disrupted"
            world.collect(pod)


def _edit(world, change):
    if manifest := deepcopy(world.manifest):
        change(manifest["spec"], manifest["metadata"]["annotations"])
        world.edit(manifest)


def _suspend(world, suspend=True):
    def change(spec, annotations):
        if "tasks" in spec:
            annotations["oarlock/suspend"] = str(suspend).lower()
        elif spec.keys() & {"replicatedJobs", "runtimeRef"}:
            spec["suspend"] = suspend
        else:
            spec.setdefault("runPolicy", {})["suspend"] = suspend

    _edit(world, change)
    if suspend:
        world.after(world.random.choice([0.1, 1, 10]), _suspend, world, False)


def _scale(world):
    def by(more):
        def change(spec, _):
            for field, roles in spec.items():
                if field == "tasks" or field.endswith("ReplicaSpecs"):
                    roles[-1 if field == "tasks" else "Worker"]["replicas"] += more

        return change

    _edit(world, by(+1))
    world.after(world.random.choice([1, 10]), _edit, world, by(-1))
    world.after(world.random.choice([11, 15]), _edit, world, by(+1))


def _break_manifest(world):
    if world.referee.state.launched:
        _edit(world, lambda _, annotations: annotations.update(INVALID))
        mended = dict.fromkeys(INVALID, "60s")
        world.after(10, _edit, world, lambda _, annotations: annotations.update(mended))


def _ask_for_restart(world):
    request = {RESTART_REQUEST: restart_request("job-uid", world.referee.state.attempt)}
    _edit(world, lambda _, annotations: annotations.update(request))


def _wipe_status(world):
    if world.referee.state.phase.live and world.loaded[1]:
        world.referee.state, world.referee.lost_track = State(), True
        world.edit({key: value for key, value in world.manifest.items() if key != "status"})


def _restart_and_wipe(world):
    _ask_for_restart(world)
    world.after(world.random.choice([0.05, 0.5, 2.5]), _disturb, world, _wipe_status)


def _use_up_quota(world):
    if not world.refusal:
        world.refusal = Obstacle(Cause.QUOTA, "the namespace's quota has no room for its pod")
        world.after(20, setattr, world, "refusal", None)


def _interrupt(world):
    world.operator.interrupted = True
    world.operator.wake()


# With their weights.
FAULTS = {
    _on_a_running_pod(World.crash): 20,
    _on_a_running_pod(World.evict): 4,
    _on_a_running_pod(World.crash_sidecar): 4,
    _on_a_running_pod(_lose_node): 8,
    _on_a_running_pod(_cut_link): 4,
    World.hang: 6,
    _delete: 4,
    _collect: 4,
    _suspend: 4,
    _scale: 4,
    _break_manifest: 2,
    _ask_for_restart: 3,
    _wipe_status: 1,
    _restart_and_wipe: 1,
    _use_up_quota: 1,
    _interrupt: 0.6,
    lambda world: world.operator.die(): 3,
}


def _disturb(world, fault):
    if world.manifest is not None:
        fault(world)


def _empty_for_a_while(world):
    if "tasks" in (spec := world.manifest["spec"]) and not spec.keys() & {
        "minAvailable",
        "minSuccess",
    }:
        tasks = deepcopy(spec["tasks"])
        _edit(world, lambda spec, _: spec.update(tasks=[task | {"replicas": 0} for task in tasks]))
        world.after(CHAOS_LASTS + 20, _edit, world, lambda spec, _: spec.update(tasks=tasks))


def _made_by_upstream(world):
    """The job is running or has ended, and may be one that Oarlock cannot serve."""
    random, job = world.random, pytorch_job("job", restart="Never")
    job["metadata"] = world.manifest["metadata"] | {"annotations": {}}
    world.kind = kind_of(job)
    world.edit(job)
    for replica in world.job.replicas:
        pod = world.create(world.loaded[1], Create(replica, 0), "open")
        metadata = pod.body["metadata"]
        del metadata["labels"][ATTEMPT_LABEL]
        del (
            metadata["annotations"][MAIN_CONTAINERS_ANNOTATION],
            metadata["annotations"][SHAPE_ANNOTATION],
        )
        world.publish(pod)
    phase = random.choice(["Running", "Running", "Running", "Succeeded"])
    condition = {"type": phase, "status": "True", "lastTransitionTime": format_time(EPOCH)}
    world.edit(job | {"status": {"conditions": [condition]}})
    world.referee.state, world.referee.lost_track = state_of(world.kind, world.manifest), True
    if random.random() < 0.5:
        _edit(world, lambda _, annotations: annotations.update(INVALID))
        world.after(6, _disturb, world, _on_a_running_pod(World.crash))
        world.after(60, _edit, world, lambda _, annotations: annotations.clear())


def _bad_day_with_agents(world):
    """A hang, a crash and a lost node, which chance alone seldom brings to one job."""
    if "Always" not in str(world.manifest):
        settings = {"oarlock/agent": "true", "oarlock/stall-after": "15s"}
        settings |= world.random.choice([{}, {"oarlock/hang-timeout": "auto"}])
        _edit(world, lambda _, annotations: annotations.update(settings))
        faults = [World.hang, *map(_on_a_running_pod, (World.crash, _lose_node))]
        _strike_in_turn(world, world.random.sample(faults, len(faults)))


def _train_apart(world):
    if "Always" not in str(world.manifest):
        world.trains_apart = True
        settings = {"oarlock/agent": "true", "oarlock/independent": "false"}
        _edit(world, lambda _, annotations: annotations.update(settings))


def _strike_in_turn(world, faults):
    """Each waits until the job runs again."""
    if faults and world.now < EPOCH + 3 * CHAOS_LASTS:
        if world.referee.state.phase is Phase.RUNNING:
            world.after(3, _disturb, world, faults[0])
            world.after(25 if faults[0] is World.hang else 8, _strike_in_turn, world, faults[1:])
        else:
            world.after(2, _strike_in_turn, world, faults)


# What can be so from the start, with their weights.
BEGINNINGS = {
    lambda world: None: 58,
    _train_apart: 2,
    _bad_day_with_agents: 10,
    lambda world: _edit(world, lambda _, annotations: annotations.update(INVALID)): 1,
    lambda world: setattr(world, "refusal", Obstacle(Cause.INVALID, "the pod is invalid")): 1,
    lambda world: setattr(world, "full_until", EPOCH + 30): 6,
    lambda world: setattr(world, "rejects_pods", True): 2,
    lambda world: setattr(world, "lacks_python", True): 4,
    _empty_for_a_while: 5,
    _made_by_upstream: 5,
}


def _draw(random, weighted):
    return random.choices(list(weighted), list(weighted.values()))[0]


def simulate(seed):
    """Returns the world as it came to rest."""
    random = Random(seed)
    world = World(random_job(random), random)
    world.referee = Referee(world)
    world.operator = Operator(world, crashes_until=EPOCH + CHAOS_LASTS)
    _draw(random, BEGINNINGS)(world)
    for _ in range(random.choice([0, 1, 2, 4, 8])):
        delay = random.uniform(0, CHAOS_LASTS) * random.random()
        world.after(delay, _disturb, world, _draw(random, FAULTS))
    try:
        assert world.run(most_events=8000), "the job is stuck, or never settles"
        world.referee.check_rest()
    except AssertionError as error:
        error.add_note(f"seed {seed}, {world.now - EPOCH:.1f} s in: {world.referee.state}")
        raise
    return world
