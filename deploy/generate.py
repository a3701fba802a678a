"""`python -m deploy.generate` rewrites the kustomize base and the Helm chart's objects.

Both are what `oarlock manifests` prints. For the chart that is cut into the part that every install
has, and the parts that each kind and each scheduler add, which its one template puts together.
"""

from itertools import combinations
from pathlib import Path

from oarlock.install.manifests import USUAL_KINDS, manifests
from oarlock.kinds.crd import crds_of
from oarlock.kinds.kind import Kind
from oarlock.kinds.registry import KINDS
from oarlock.manifest.writer import to_yaml
from oarlock.model.job import Json

HERE = Path(__file__).parent
GENERATED = HERE / "chart/generated"


def files() -> dict[Path, str]:
    usual = _install(USUAL_KINDS)
    common = [obj for obj in usual if obj["kind"] != "CustomResourceDefinition"]
    widened = _roles(_install(USUAL_KINDS, aggregate_roles=True))
    parts = {
        "usual": [*map(_key, USUAL_KINDS)],
        "common": [obj | {"rules": []} if obj["kind"] == "ClusterRole" else obj for obj in common],
        "kinds": {_key(kind): _part(kind, usual) for kind in KINDS},
        "crds": {name: [*map(_key, kinds)] for name, kinds in _users_of_crds().items()},
        "schedulers": {name: _scheduler(name) for name in ("volcano", "other")},
        "aggregation": {name: role["metadata"]["labels"] for name, role in widened.items()},
    }
    found = {
        HERE / "oarlock.yaml": to_yaml(manifests(image="oarlock")),
        GENERATED / "parts.yaml": to_yaml([parts]),
    }
    # A CRD that several kinds need depends on which of them are installed.
    for name, users in _users_of_crds().items():
        for kinds in (some for n in range(len(users)) for some in combinations(users, n + 1)):
            (crd,) = (crd for crd in crds_of(kinds) if crd["metadata"]["name"] == name)
            crd["metadata"].setdefault("annotations", {})["helm.sh/resource-policy"] = "keep"
            file = "-".join([name.partition(".")[0], *map(_key, kinds)])
            found[GENERATED / f"{file}.yaml"] = to_yaml([crd])
    return found


def _key(kind: Kind) -> str:
    return kind.title.lower()


def _users_of_crds() -> dict[str, list[Kind]]:
    users: dict[str, list[Kind]] = {}
    for kind in KINDS:
        for crd in crds_of([kind]):
            users.setdefault(crd["metadata"]["name"], []).append(kind)
    return users


def _install(
    kinds: tuple[Kind, ...], gang_scheduler: str = "", aggregate_roles: bool = False
) -> list[Json]:
    return manifests(
        image="RELEASE_IMAGE",
        namespace="RELEASE_NAMESPACE",
        kinds=kinds,
        gang_scheduler=gang_scheduler,
        aggregate_roles=aggregate_roles,
    )


def _part(kind: Kind, usual: list[Json]) -> Json:
    objects = _install((kind,))
    crds = [obj for obj in objects if obj["kind"] == "CustomResourceDefinition"]
    known = set(map(_identity, [*usual, *crds]))
    return {
        "objects": [obj for obj in objects if _identity(obj) not in known],
        "rules": {name: role["rules"] for name, role in _roles(objects).items()},
    }


def _scheduler(name: str) -> Json:
    kinds = USUAL_KINDS[:1]
    without, added = _roles(_install(kinds)), {}
    for role, body in _roles(_install(kinds, name)).items():
        added[role] = [rule for rule in body["rules"] if rule not in without[role]["rules"]]
    return {"objects": [], "rules": added}


def _roles(objects: list[Json]) -> dict[str, Json]:
    return {obj["metadata"]["name"]: obj for obj in objects if obj["kind"] == "ClusterRole"}


def _identity(obj: Json) -> tuple[str, str]:
    return obj["kind"], obj["metadata"]["name"]


def main() -> None:
    wanted = files()
    GENERATED.mkdir(exist_ok=True)
    for stale in set(GENERATED.iterdir()) - wanted.keys():
        stale.unlink()
    for path, text in wanted.items():
        path.write_text(text)


if __name__ == "__main__":
    main()
