"""The settings that a manifest may carry, and what one input may cost."""

from docs.sections.markdown import code, table
from oarlock.manifest import limits as bounds
from oarlock.model.settings import PREFIX, SETTINGS


def settings():
    rows = [
        (
            code(PREFIX + name),
            setting.syntax.described,
            code(setting.default) if setting.default else "unset",
            setting.meaning,
            code(setting.upstream_flag or f"--{name}") if setting.has_flag else "none",
        )
        for name, setting in SETTINGS.items()
    ]
    return table(["Annotation", "Values", "Default", "Meaning", "Flag for the default"], rows)


def limits():
    rows = [
        ("Size of a file", f"{bounds.MAX_FILE_BYTES // bounds.MIB} MiB"),
        ("Keys and values in a file", f"{bounds.MAX_VALUES:,}"),
        ("Size of a job's spec, as JSON", f"{bounds.MAX_SPEC_BYTES // bounds.MIB} MiB"),
        ("Levels of nesting", bounds.MAX_DEPTH),
        ("What YAML aliases add to a file", f"{bounds.MAX_ALIAS_BYTES // bounds.MIB} MiB"),
    ]
    return table(["Limit", "At most"], rows)
