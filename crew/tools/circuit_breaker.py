"""A circuit breaker, so that requests do not each wait for an unavailable service."""

from time import monotonic


class CircuitBreaker:
    def __init__(self, failure_threshold: int, cooldown_seconds: float) -> None:
        self._failure_threshold = failure_threshold
        self._cooldown_seconds = cooldown_seconds
        self._failure_count = 0
        self._cooldown_until = 0.0

    def try_acquire_permit(self) -> bool:
        """Return whether a call may proceed. One trial call may after each cooldown."""
        if self._failure_count < self._failure_threshold:
            return True
        if monotonic() < self._cooldown_until:
            return False
        self._cooldown_until = monotonic() + self._cooldown_seconds
        return True

    def record_success(self) -> None:
        self._failure_count = 0

    def record_failure(self) -> None:
        self._failure_count += 1
        self._cooldown_until = monotonic() + self._cooldown_seconds
