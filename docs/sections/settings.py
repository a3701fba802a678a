"""The annotations, the operator's flags and the limits on input."""

import argparse

from docs.sections.markdown import bullets, code, table
from oarlock.install.flags import build_parser
from oarlock.kinds.metadata import MAX_NAME_LENGTH, MAX_REPLICAS
from oarlock.manifest import limits as bounds
from oarlock.model.settings import PREFIX, SETTINGS


def annotations():
    rows = [
        (
            code(PREFIX + name),
            setting.syntax.described,
            code(setting.default) if setting.default else "unset",
            _meaning(setting),
        )
        for name, setting in SETTINGS.items()
    ]
    return table(["Annotation", "Values", "Default", "Meaning"], rows)


def _meaning(setting):
    if not setting.has_flag:
        return f"{setting.meaning}. No flag"
    if setting.upstream_flag:
        return f"{setting.meaning}. Flag: {code(setting.upstream_flag)}"
    return setting.meaning


def flags():
    """The operator's flags, less those that the table of annotations covers."""
    covered = {setting.upstream_flag or f"--{name}" for name, setting in SETTINGS.items()}
    return bullets(
        f"`{flag.option_strings[0]} {flag.metavar}`: {flag.help}"
        for flag in build_parser()._actions
        if flag.metavar and flag.help != argparse.SUPPRESS and flag.option_strings[0] not in covered
    )


def limits():
    rows = [
        ("Size of a file", f"{bounds.MAX_FILE_BYTES // bounds.MIB} MiB"),
        ("Keys and values in a file", f"{bounds.MAX_VALUES:,}"),
        ("Size of a job's spec, as JSON", f"{bounds.MAX_SPEC_BYTES // bounds.MIB} MiB"),
        ("Levels of nesting", bounds.MAX_DEPTH),
        ("What YAML aliases add to a file", f"{bounds.MAX_ALIAS_BYTES // bounds.MIB} MiB"),
        ("Replicas in a job", f"{MAX_REPLICAS:,}"),
        ("Characters in a pod's name (MPIJob: the job's)", MAX_NAME_LENGTH),
    ]
    return table(["Limit", "At most"], rows)
