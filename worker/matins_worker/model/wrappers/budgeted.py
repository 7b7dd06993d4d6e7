from dataclasses import dataclass, replace

import structlog

from matins.db.execution import logs
from matins.definitions.config import Model as ModelConfig
from matins.definitions.prices import Usage
from matins.redaction import redact
from matins_worker.claim import Claim
from matins_worker.journal import Journal
from matins_worker.model.budget import Budget
from matins_worker.model.errors import ModelError
from matins_worker.model.interface import Model, Request
from matins_worker.model.replies import Reply

log = structlog.get_logger()


@dataclass(frozen=True)
class Budgeted:
    """Holds a call to the tokens, money and time that the run has left, and charges it."""

    inner: Model
    model: ModelConfig
    budget: Budget
    claim: Claim
    journal: Journal

    def complete(self, request: Request) -> Reply:
        model, prompt = self.model, self._prompt_tokens(request)
        most = request.max_tokens or model.max_output_tokens
        hold = self.budget.reserve(model, prompt, most)
        log.info("calling model", model=model.name)
        try:
            reply = self.inner.complete(
                replace(request, max_tokens=hold.reply, timeout=self.claim.allow(request.timeout))
            )
        except ModelError as error:
            log.warning("model call failed", error=str(error))
            line = logs.Line("warning", redact(str(error)))
            self.journal.defer(lambda sql: logs.add(sql, self.claim.run.id, model.name, [line]))
            self.budget.charge(hold, error.usage or Usage(prompt if error.maybe_billed else 0))
            self.claim.check_time()
            raise
        if reply.answer and reply.is_truncated and hold.reply < most:
            self.budget.note_cut_short(hold)
            reply = replace(reply, answer=None)
        return replace(reply, cost=self.budget.charge(hold, reply.usage).cost)

    def _prompt_tokens(self, request: Request) -> int:
        """Untrimmed, the conversation only grows, so the last call's total is a floor."""
        conversation = request.conversation
        last = conversation.turns[-1].reply.usage.total if conversation.turns else 0
        return max(conversation.tokens(self.model.identity), min(last, request.window or last))
