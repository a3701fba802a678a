"""A job's message as Events and the operator's log may give it: with nothing that the job printed.

Those are read and shipped far more widely than a job's status, and a program may print a secret.
"""

from collections.abc import Sequence

from oarlock.model.cause import Cause
from oarlock.model.member import Member
from oarlock.model.state import AttemptEnd, State

_MORE = "The job's status says more."
# The records of these hold only our words and the cluster's.
_WITHOUT_OUTPUT = {
    *(Cause.EVICTED, Cause.DELETED, Cause.SUSPENDED, Cause.RESIZED, Cause.RESTART_REQUESTED),
    *(Cause.NODE_UNREACHABLE, Cause.NODE_RESTARTED, Cause.NODE_REJECTED, Cause.NODE_UNHEALTHY),
}


def public_message(state: State, members: Sequence[Member], before: State | None) -> str:
    """The message of `state`, which was decided on these `members` and follows `before`."""
    # What ends an attempt is told by its record, and a sentence of ours on what follows.
    last = state.last_end
    is_of_record = last and last != (before and before.last_end) and last.message in state.message
    if not is_of_record and (state.cause is Cause.STALLED or any(map(_has_printed, members))):
        return f"{state.cause.about.meaning} {_MORE}"
    message = state.message
    for end in sorted(state.history, key=lambda end: -len(end.message)):
        if end.message and end.cause not in _WITHOUT_OUTPUT:
            message = message.replace(end.message, _summary(end))
    return message


def _has_printed(member: Member) -> bool:
    """Whether any of its output has been read, which a message may then quote."""
    ends = (member.exit, member.pod.last_crash, member.pod.failed_sidecar)
    return bool(member.log or any(end and end.code != 0 for end in ends))


def _summary(end: AttemptEnd) -> str:
    facts = (
        end.replica and str(end.replica),
        end.node and f"on {end.node}",
        end.exit_code is not None and f"with exit code {end.exit_code}",
    )
    where = " ".join(fact for fact in facts if fact)
    return f"{end.cause.value}{f': {where}' if where else ''}."
