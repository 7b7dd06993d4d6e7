import time
from collections.abc import Callable
from dataclasses import dataclass

from matins.coordination.rate_limiter import RateLimiter
from matins.definitions.config import Model as ModelConfig
from matins.outcome import Outcome
from matins_worker.claim import Stop
from matins_worker.model.interface import Model, Request
from matins_worker.model.replies import Reply
from matins_worker.model.wrappers.retry import SHORT_WAIT


@dataclass(frozen=True)
class RateLimit:
    """Keeps the fleet within the model's `requests_per_minute` and `concurrency`."""

    inner: Model
    model: ModelConfig
    limiter: RateLimiter
    pause: Callable[[float], None]

    def complete(self, request: Request) -> Reply:
        give_up_at = time.monotonic() + SHORT_WAIT.total_seconds()
        while True:
            with self.limiter.permit(self.model) as wait:
                if not wait:
                    return self.inner.complete(request)
            if time.monotonic() + wait.total_seconds() > give_up_at:
                raise Stop(Outcome.later(f"Waiting for the rate limit of {self.model.name}.", wait))
            self.pause(wait.total_seconds())
