"""The pause before something that the cluster has refused is tried again."""

from oarlock.model.timing import TIMING


class Backoff:
    def __init__(self) -> None:
        self._pause = 0.0
        # When to try again. None after a success.
        self.retry_at: float | None = None

    def holds(self, now: float) -> bool:
        return self.retry_at is not None and now < self.retry_at

    def failed(self, now: float) -> None:
        self._pause = min(max(self._pause * 2, 0.25), TIMING.max_create_pause)
        self.retry_at = now + self._pause

    def succeeded(self) -> None:
        self._pause, self.retry_at = 0.0, None
