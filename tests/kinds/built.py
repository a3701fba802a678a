"""What the operator would create for a manifest, in a form that is easy to ask about."""

from oarlock.kinds.registry import kind_of
from oarlock.model.cluster import ClusterConfig
from oarlock.pods.build import Builder


def load(manifest):
    return kind_of(manifest).load(manifest)


class Built:
    def __init__(self, manifest, **config):
        manifest["metadata"].setdefault("uid", "uid")
        self.builder = Builder(load(manifest), ClusterConfig(**config))
        self.objects = list(self.builder.everything())

    def all(self, kind):
        return {each["metadata"]["name"]: each for each in self.objects if each["kind"] == kind}

    def one(self, kind):
        (only,) = self.all(kind).values()
        return only

    def spec(self, pod):
        return self.all("Pod")[pod]["spec"]

    def env(self, pod, container=0):
        entries = self.spec(pod)["containers"][container]["env"]
        env = {each["name"]: each.get("value", each.get("valueFrom")) for each in entries}
        assert len(env) == len(entries), "a variable is set twice"
        assert env.pop("OARLOCK_ATTEMPT") == "0"
        assert all(env.pop(f"OARLOCK_{name}") for name in ("JOB_NAME", "REPLICA", "RANK"))
        return env

    def init_names(self, pod):
        return [each["name"] for each in self.spec(pod).get("initContainers", ())]


def main_container(role):
    return role["template"]["spec"]["containers"][0]
