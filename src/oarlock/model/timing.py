"""The operator's own timers, as one value, so that tests need not wait them out."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Timing:
    """Each is in seconds. The limits that a user sets are in `settings`."""

    # Leader election, with client-go's names and defaults.
    lease_duration: float = 15.0
    renew_deadline: float = 10.0
    retry_period: float = 2.0
    # How long a change of counts or words waits for a transition to carry it into the status.
    progress_delay: float = 3.0
    # How long a pod may ignore its release before its kubelet is nudged.
    first_nudge: float = 2.5
    # How often a missing object that a job names, such as its runtime, is looked for.
    reference_poll: float = 5.0
    # The longest pause between tries to create a pod that is refused.
    max_create_pause: float = 10.0
    # How long past its grace period a pod may linger before the job names it.
    stuck_after: float = 10.0


TIMING = Timing()
