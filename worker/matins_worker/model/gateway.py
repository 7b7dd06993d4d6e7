"""A run's Models: it puts each Model together from its wrappers, and makes a step of the reply."""

from dataclasses import dataclass, replace

from matins.coordination.circuit_breaker import CircuitBreakers
from matins.coordination.rate_limiter import RateLimiter
from matins.db.execution.open_calls import NewCall
from matins.db.execution.steps import NewStep
from matins.definitions.config import Breaker, model_from_environment
from matins.definitions.config import Model as ModelConfig
from matins.errors import one_line
from matins.outcome import Outcome
from matins.redaction import redact_data
from matins.runs.breakers import waiting_for
from matins_worker.claim import Claim, Stop
from matins_worker.journal import Journal, current_position
from matins_worker.model.budget import Budget
from matins_worker.model.errors import BreakerOpen, ModelError
from matins_worker.model.interface import Model, Request
from matins_worker.model.provider import Provider
from matins_worker.model.wrappers.breaker import CircuitBreaker
from matins_worker.model.wrappers.budgeted import Budgeted
from matins_worker.model.wrappers.context_window import ContextWindow
from matins_worker.model.wrappers.fallback import Fallback
from matins_worker.model.wrappers.rate_limit import RateLimit
from matins_worker.model.wrappers.retry import Retry
from matins_worker.model.wrappers.traced import Traced


@dataclass(frozen=True)
class Gateway:
    claim: Claim
    journal: Journal
    budget: Budget
    breakers: CircuitBreakers
    limiter: RateLimiter

    def complete(self, name: str, request: Request) -> NewStep:
        conversation, config = request.conversation, self.claim.app.config()
        chain = [self._guarded(each, config.breaker) for each in config.chain(name)]
        noted = {} if conversation.turns else {"prompt": redact_data(conversation.task)}
        call = NewCall(position=current_position(), kind="model", name=name, arguments=noted)
        with self.journal.activity.of(name, call=call) as task:
            try:
                return Fallback(chain).complete(request).as_step(**noted)
            except BreakerOpen as error:
                raise Stop(Outcome.later(waiting_for("model", name), error.wait)) from None
            except ModelError as error:
                task.call = replace(call, error=one_line(str(error)))
                raise

    def has(self, name: str) -> bool:
        entries = self.claim.app.config().models
        return name in entries or (name == "default" and bool(model_from_environment()))

    def stop_if_overspent(self) -> None:
        self.budget.stop_if_overspent()

    def _guarded(self, config: ModelConfig, rule: Breaker) -> Model:
        """From the inside out."""
        app, run = self.claim.app, self.claim.run
        model: Model = Provider(config, app.settings, run.job, run.trace_id)
        model = Traced(model, config, self.claim)
        model = Budgeted(model, config, self.budget, self.claim, self.journal)
        model = RateLimit(model, config, self.limiter, self._pause)
        model = ContextWindow(model, config)
        model = Retry(model, self._pause)
        return CircuitBreaker(model, config, self.breakers, rule, run.job)

    def _pause(self, seconds: float) -> None:
        self.journal.checkpoint()
        self.claim.sleep(seconds)
        self.journal.checkpoint()
