"""What the API raises. `str()` of each error says what is wrong and how to fix it."""

from collections.abc import Iterable


class Error(Exception):
    """The base of every error that Oarlock raises."""


class ManifestError(Error):
    """The source cannot run, so nothing was started or submitted.

    `problems` has one `file:line: field: message` for each error and warning.
    """

    problems: tuple[str, ...]

    def __init__(self, problems: Iterable[object]) -> None:
        # The same problems before formatting, for the commands. Not part of the public API.
        self.details = tuple(problems)
        self.problems = tuple(map(str, self.details))
        super().__init__(self.problems)

    def __str__(self) -> str:
        return "\n".join(self.problems)


class ClusterError(Error):
    """There are no credentials, or the cluster cannot be reached, lacks a CRD or refuses."""


class JobNotFound(Error):
    """No job has that name, more than one has, or it has been deleted."""


class WaitError(Error):
    """The time ran out, or the job ended without reaching the awaited phase."""


class JobArgumentError(Error):
    """A command was given no job, or several where it takes one. The API never raises it."""
