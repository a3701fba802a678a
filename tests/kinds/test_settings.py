"""Annotations and the operator's flags are read from one table."""

import pytest

from oarlock.install.flags import parse_flags
from oarlock.kinds.registry import kind_of
from oarlock.model.settings import Settings
from tests.support.manifests import pytorch_job


def settings_of(annotations, *flags):
    manifest = pytorch_job()
    manifest["metadata"]["annotations"] = {f"oarlock/{k}": v for k, v in annotations.items()}
    return kind_of(manifest).load(manifest, parse_flags(flags).defaults).job.settings


def test_the_flags_defaults_are_those_of_a_local_run():
    assert settings_of({}) == Settings()


def test_an_annotation_wins_over_a_flag_and_leaves_the_others():
    flags = ["--node-timeout=1m", "--stall-after=2m", "--pytorch-init-container-image=busybox"]
    expected = Settings(node_timeout=None, stall_after=120, wait_image="busybox")
    assert settings_of({"node-timeout": "never"}, *flags) == expected


@pytest.mark.parametrize(
    ("annotations", "flags", "asks"),
    [
        ({}, [], False),
        ({}, ["--agent"], True),
        ({"agent": "false"}, ["--agent"], False),
        ({"hang-timeout": "auto"}, ["--agent=false"], True),
        ({"preload": "torch"}, [], True),
        ({"preload": "torch", "agent": "false"}, [], False),
    ],
)
def test_whether_a_job_asks_for_the_agent(annotations, flags, asks):
    assert settings_of(annotations, *flags).asks_for_agent is asks
