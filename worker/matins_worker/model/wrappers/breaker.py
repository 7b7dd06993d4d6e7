from dataclasses import dataclass

from matins.coordination.circuit_breaker import CircuitBreakers
from matins.definitions.config import Breaker
from matins.definitions.config import Model as ModelConfig
from matins_worker.model.errors import BreakerOpen, ModelError, ModelRefused
from matins_worker.model.interface import Model, Request
from matins_worker.model.relayed import Relayed
from matins_worker.model.replies import Reply


@dataclass(frozen=True)
class CircuitBreaker:
    """Leaves alone a model that the fleet has seen failing."""

    inner: Model
    model: ModelConfig
    breakers: CircuitBreakers
    rule: Breaker
    job: str

    def complete(self, request: Request) -> Reply:
        name = f"model:{self.model.identity}"
        if isinstance(request.conversation, Relayed):  # Its own requests may be what is failing.
            name += f":{self.job}"
        if wait := self.breakers.closed_in(name, self.model.timeout.total_seconds()):
            raise BreakerOpen(f"The breaker of {self.model.name} is open.", wait=wait)
        try:
            reply = self.inner.complete(request)
        except ModelError as error:
            # A refusal is an answer: the service is up.
            failed = not isinstance(error, ModelRefused)
            self.breakers.record(name, self.rule, failed=failed, cause=str(error))
            raise
        self.breakers.record(name, self.rule, failed=False)
        return reply
