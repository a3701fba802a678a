"""Kubernetes' rules for a container's command, variables and end."""

import os
import sys

import pytest

from oarlock.local.environment import expand
from oarlock.model.events import Notice, Output
from tests.support.local import Trial, is_alive, pytorch_job, role, shell, source, variables

SETTINGS = source("ConfigMap", "settings", data={"RATE": "0.1", "SEED": "7"})
TOKENS = source("Secret", "tokens", data={"hub": "c2VzYW1l"}, stringData={"store": "plain"})


def alone(container, **pod):
    return pytorch_job(role(container, **pod))


async def env_of(*companions, **fields):
    trial = await Trial(alone(shell("env", **fields)), *companions)
    return dict(line.partition("=")[::2] for line in trial.assert_succeeded().lines())


@pytest.mark.parametrize(
    ("text", "expanded"),
    [
        ("$(A)-$(A)", "1-1"),
        ("$$(A)", "$(A)"),
        ("$$$(A)", "$1"),
        ("$(UNKNOWN) $A ${A} $(A", "$(UNKNOWN) $A ${A} $(A"),
        ("$(B)", "$(A)"),
        ("$() $", "$() $"),
    ],
)
def test_references_expand_once(text, expanded):
    assert expand(text, {"A": "1", "B": "$(A)"}) == expanded


async def test_command_and_args_see_declared_variables_only(monkeypatch):
    monkeypatch.setenv("INHERITED", "yes")
    container = shell("") | {"command": ["echo", "$(RANK)"], "args": ["$(INHERITED)", "$$(RANK)"]}

    assert (await Trial(alone(container))).lines() == ["0 $(INHERITED) $(RANK)"]


async def test_variables_come_from_every_source_in_order(monkeypatch):
    monkeypatch.setenv("INHERITED", "yes")
    env = await env_of(
        SETTINGS,
        TOKENS,
        envFrom=[
            {"configMapRef": {"name": "settings"}},
            {"secretRef": {"name": "tokens"}, "prefix": "T_"},
            {"configMapRef": {"name": "absent", "optional": True}},
        ],
        env=variables(
            SEED="8",
            BOTH="$(RATE)/$(SEED)/$(LATER)",
            LATER={"configMapKeyRef": {"name": "settings", "key": "SEED"}},
            HUB={"secretKeyRef": {"name": "tokens", "key": "hub"}},
            ABSENT={"secretKeyRef": {"name": "tokens", "key": "none", "optional": True}},
            POD={"fieldRef": {"fieldPath": "metadata.name"}},
            IP={"fieldRef": {"fieldPath": "status.podIP"}},
            TRY={"fieldRef": {"fieldPath": "metadata.labels['oarlock/attempt']"}},
            CORES={"resourceFieldRef": {"resource": "limits.cpu"}},
            MIB={"resourceFieldRef": {"resource": "requests.memory", "divisor": "1Mi"}},
        ),
        resources={"limits": {"cpu": "500m", "memory": "64Mi"}},
    )

    assert "ABSENT" not in env
    assert env.items() >= {
        ("INHERITED", "yes"),
        ("BOTH", "0.1/8/$(LATER)"),
        ("LATER", "7"),
        ("HUB", "sesame"),
        ("T_store", "plain"),
        ("POD", "job-master-0"),
        ("HOSTNAME", "job-master-0"),
        ("IP", "127.0.0.1"),
        ("TRY", "0"),
        ("CORES", "1"),
        ("MIB", "64"),
    }


async def test_it_starts_in_the_working_dir_or_else_the_users(tmp_path):
    (inner := tmp_path / "inner").mkdir()
    job = pytorch_job(role(shell("pwd -P")), role(shell("pwd -P", workingDir=str(inner))))

    trial = await Trial(job)

    assert (trial.lines("master-0"), trial.lines("worker-0")) == ([str(tmp_path)], [str(inner)])


async def test_python_is_found_beside_the_running_interpreter(monkeypatch):
    monkeypatch.setenv("PATH", "/nonexistent")
    container = shell("") | {"command": ["python", "-c", "import sys; print(sys.prefix)"]}

    assert (await Trial(alone(container))).lines() == [sys.prefix]


@pytest.mark.parametrize(("end", "code"), [("exit 3", 3), ("kill -KILL $$", 137)])
async def test_a_failure_keeps_its_exit_code_and_last_lines(end, code):
    trial = await Trial(alone(shell(f"seq 5000; echo bad shard >&2; {end}")))

    [ending] = trial.state.history
    assert (trial.state.phase, ending.exit_code) == ("Failed", code)
    assert ending.log.endswith("4999\n5000\nbad shard")


async def test_a_command_that_nothing_installed_is_a_start_error():
    job = alone(shell("") | {"command": ["./train"]}, initContainers=[shell("true", "install")])

    [ending] = (await Trial(job)).state.history

    assert (ending.exit_code, ending.reason) == (128, "StartError")
    assert "./train: no such executable" in ending.message


async def test_all_that_a_container_started_dies_with_its_main_process():
    spawn = (
        "import subprocess\n"
        "for how in ({}, {'start_new_session': True}, {'env': {}, 'process_group': 0}):\n"
        "    print(subprocess.Popen(['sleep', '600'], **how).pid)"
    )
    starter = shell("", "starter") | {"command": ["python", "-c", spawn]}

    async with Trial(alone(shell("echo up; exec sleep 600"), initContainers=[starter])) as trial:
        await trial.printed("up")
        *pids, _ = trial.lines()
        assert len(pids) == 3
        assert not any(map(is_alive, pids))
        trial.run.interrupt()


async def test_output_is_told_by_line_and_kept_by_byte():
    printed = r"one\r\n\n10%%\r99%%\r\033[1mdone\n\377last"
    job = pytorch_job(role(shell(f"printf '{printed}'"), initContainers=[shell("echo hi", "init")]))

    trial = await Trial(job)

    assert [(each.container, each.text, each.partial) for each in trial.of(Output)] == [
        ("init", "hi", False),
        (None, "one", False),
        (None, "", False),
        (None, "10%", True),
        (None, "99%", True),
        (None, "\x1b[1mdone", False),
        (None, "\ufffdlast", False),
    ]
    assert [(log.container, log.path.read_bytes()) for log in trial.run.folder.logs()] == [
        ("init", b"hi\n"),
        ("pytorch", b"one\r\n\n10%\r99%\r\x1b[1mdone\n\xfflast"),
    ]
    assert [each.text for each in trial.of(Notice)] == [
        "Images are not used: commands run in your own environment."
    ]


def gpu_job(workers, **fields):
    show = shell("echo $CUDA_VISIBLE_DEVICES", resources={"limits": {"nvidia.com/gpu": 2}})
    return pytorch_job(worker=role(show | fields, replicas=workers))


@pytest.mark.parametrize(
    ("visible", "shares", "warning"),
    [
        ("4,5,6,7,1", ["4,5", "6,7"], None),
        ("4,5,6", ["4,5", "6,4"], "4 GPUs and 3 can be used: replicas share them"),
        ("-1", ["-1", "-1"], "4 GPUs and none can be used"),
    ],
)
async def test_replicas_share_out_the_gpus_that_the_user_can_see(
    visible, shares, warning, monkeypatch
):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)

    trial = await Trial(gpu_job(2))

    assert [*trial.lines("worker-0"), *trial.lines("worker-1")] == shares
    assert [warning in each for each in trial.warnings] == ([True] if warning else [])


async def test_a_manifests_own_gpu_numbers_count_the_replicas_share(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,5,6,7")

    trial = await Trial(gpu_job(2, env=variables(CUDA_VISIBLE_DEVICES="1")))

    assert sorted(trial.lines()) == ["5", "7"]


async def test_threads_are_shared_out_unless_somebody_chose(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(12), raising=False)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    show = shell("echo $OMP_NUM_THREADS")
    chooser = role(show | {"env": variables(OMP_NUM_THREADS="5")})
    job = pytorch_job(chooser, role(show, replicas=2), nprocPerNode="2")

    assert sorted((await Trial(job)).lines()) == ["2", "2", "5"]
    monkeypatch.setenv("OMP_NUM_THREADS", "9")
    assert sorted((await Trial(job)).lines()) == ["5", "9", "9"]


async def test_a_request_beyond_the_machine_is_only_a_warning():
    greedy = shell("true", resources={"requests": {"cpu": "5000", "memory": "900Ti"}})

    trial = (await Trial(alone(greedy))).assert_succeeded()

    cores, memory = trial.warnings
    assert "5000 cores" in cores
    assert "GiB of memory" in memory
