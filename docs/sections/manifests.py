"""What one input may cost."""

from docs.sections.markdown import table
from oarlock.manifest import limits as of


def limits():
    rows = [
        ("Size of a file", f"{of.MAX_FILE_BYTES // of.MIB} MiB"),
        ("Keys and values in a file", f"{of.MAX_VALUES:,}"),
        ("Levels of nesting", of.MAX_DEPTH),
        ("What YAML aliases add to a file", f"{of.MAX_ALIAS_BYTES // of.MIB} MiB"),
    ]
    return table(["Limit", "At most"], rows)
