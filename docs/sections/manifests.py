"""What one input may cost."""

from docs.sections.markdown import table
from oarlock.manifest import limits as bounds


def limits():
    rows = [
        ("Size of a file", f"{bounds.MAX_FILE_BYTES // bounds.MIB} MiB"),
        ("Keys and values in a file", f"{bounds.MAX_VALUES:,}"),
        ("Size of a job's spec, as JSON", f"{bounds.MAX_SPEC_BYTES // bounds.MIB} MiB"),
        ("Levels of nesting", bounds.MAX_DEPTH),
        ("What YAML aliases add to a file", f"{bounds.MAX_ALIAS_BYTES // bounds.MIB} MiB"),
    ]
    return table(["Limit", "At most"], rows)
