from dataclasses import dataclass, replace

from matins.definitions.config import Model as ModelConfig
from matins_worker.model.errors import ContextOverflow, ModelRefused
from matins_worker.model.interface import Model, Request
from matins_worker.model.replies import Reply

_MOST_OVERFLOWS = 6
_SHRINK = 0.6
_REPLY_SHARE = 0.25
_LEAST_REPLY = 64


@dataclass(frozen=True)
class ContextWindow:
    """Trims the conversation to the model's window, which it learns from overflows."""

    inner: Model
    model: ModelConfig

    def complete(self, request: Request) -> Reply:
        identity, refused = self.model.identity, None
        noted = (reply.window for reply in request.conversation.replies_of(identity))
        window = next(filter(None, noted), self.model.context_window)
        for _ in range(_MOST_OVERFLOWS):
            fitted = self._fitted(request, window)
            if (fitted.conversation, fitted.max_tokens) == refused:
                break
            try:
                return self.inner.complete(fitted)
            except ContextOverflow as error:
                overflow, refused = error, (fitted.conversation, fitted.max_tokens)
                if error.window and error.window < (window or error.window + 1):
                    window = error.window
                else:  # It did not say, or our estimate of the prompt is too low.
                    implied = fitted.conversation.tokens(identity) / (1 - _REPLY_SHARE)
                    window = int(min(window or implied, implied) * _SHRINK)
        raise ModelRefused(f"The task does not fit, even with its history trimmed. {overflow}")

    def _fitted(self, request: Request, window: int | None) -> Request:
        most = request.max_tokens or self.model.max_output_tokens
        if not window:
            return replace(request, max_tokens=most)
        most = min(most, max(int(window * _REPLY_SHARE), _LEAST_REPLY))
        conversation = request.conversation.trimmed(self.model.identity, max(window - most, 1))
        return replace(request, conversation=conversation, max_tokens=most, window=window)
