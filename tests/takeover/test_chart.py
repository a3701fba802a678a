"""The Helm chart installs what `oarlock manifests` prints."""

from pathlib import Path

import pytest
import yaml

from deploy.generate import GENERATED, files
from oarlock.install.flags import parse_flags
from oarlock.install.manifests import USUAL_KINDS, manifests
from oarlock.kinds.registry import KINDS, kind_named
from tests.takeover.helm import CHART, helm

ROOT = Path(__file__).parents[2]
OPT_IN = [kind for kind in KINDS if kind.opt_in]


def test_the_generated_files_are_current():
    wanted = files()
    stale = [path.name for path, text in wanted.items() if path.read_text() != text]
    assert not stale and set(GENERATED.iterdir()) <= wanted.keys(), "run `make docs`"


def test_helm_refuses_a_kubernetes_older_than_the_manual_asks_for():
    """The FlowSchema's API came with 1.29."""
    assert "Kubernetes 1.29 or later" in (ROOT / "docs/operator.md").read_text()
    words = ("template", CHART, "--set=image=registry.example/oarlock:1", "--kube-version")
    assert "kind: FlowSchema" in helm(*words, "1.29.0")
    with pytest.raises(AssertionError, match="requires kubeVersion"):
        helm(*words, "1.28.9")


def meaning(objects):
    """Without what may differ harmlessly: how rules are grouped, and how kinds are asked for."""
    found = {}
    for obj in objects:
        if obj["kind"] == "CustomResourceDefinition":
            obj["metadata"].pop("annotations", None)
        elif obj["kind"] == "ClusterRole":
            obj["rules"] = {
                (group, resource, verb, name)
                for rule in obj["rules"]
                for group in rule["apiGroups"]
                for resource in rule["resources"]
                for verb in rule["verbs"]
                for name in rule.get("resourceNames", [None])
            }
        elif obj["kind"] == "Deployment":
            container = obj["spec"]["template"]["spec"]["containers"][0]
            flags = vars(parse_flags(container["args"]))
            kinds = {*flags.pop("required_kinds"), *flags.pop("optional_kinds")}
            plain = {k: v for k, v in flags.items() if "scheme" not in k and k != "volcano_jobs"}
            container["args"] = kinds, plain
        found[obj["kind"], obj["metadata"]["name"]] = obj
    return found


@pytest.mark.parametrize(
    ("values", "options"),
    [
        ([], {}),
        (
            ["enableScheme={pytorchjob}", "gangSchedulerName=volcano", "aggregateRoles=true"],
            {
                "kinds": [kind_named("pytorchjob")],
                "gang_scheduler": "volcano",
                "aggregate_roles": 1,
            },
        ),
        (
            ["gangSchedulerName=coscheduler", "args={--finish-grace=1s}"],
            {"gang_scheduler": "coscheduler", "extra_arguments": ["--finish-grace=1s"]},
        ),
        *(
            ([f"addScheme={{{kind.title.lower()}}}"], {"kinds": [*USUAL_KINDS, kind]})
            for kind in OPT_IN
        ),
    ],
)
def test_helm_renders_what_the_command_prints(values, options):
    settings = [f"--set={value}" for value in ("image=registry.example/oarlock:1", *values)]
    rendered = yaml.load_all(helm("template", CHART, "-n", "team", *settings), yaml.CSafeLoader)
    printed = manifests(image="registry.example/oarlock:1", namespace="team", **options)
    assert meaning(filter(None, rendered)) == meaning(printed)
