"""Objects as YAML that kubectl reads back unchanged."""

import re
from collections.abc import Iterable

import yaml

from oarlock.model.job import Json


def to_yaml(objects: Iterable[Json]) -> str:
    return yaml.dump_all(objects, Dumper=_Dumper, sort_keys=False, width=100, explicit_start=True)


# libyaml writes several times faster, and PyYAML can be built without it.
class _Dumper(getattr(yaml, "CSafeDumper", yaml.SafeDumper)):  # type: ignore[misc]
    def ignore_aliases(self, data: object) -> bool:
        return True


def _represent_text(_: _Dumper, text: str) -> yaml.Node:
    # kubectl reads more bare words as booleans and numbers than PyYAML does.
    ambiguous = re.fullmatch(r"[yYnN]|[-+]?(0[oxbOXB]\w+|[.\d][.\d_]*([eE][-+]?\d+)?)", text)
    style = "|" if "\n" in text else "'" if ambiguous else None
    return yaml.ScalarNode("tag:yaml.org,2002:str", str(text), style=style)


_Dumper.add_representer(str, _represent_text)
