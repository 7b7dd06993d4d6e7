from collections.abc import Sequence
from dataclasses import dataclass

from matins_worker.model.errors import BreakerOpen, ModelError, ModelRefused
from matins_worker.model.interface import Model, Request
from matins_worker.model.replies import Reply


@dataclass(frozen=True)
class Fallback:
    """Asks each model in turn. If none answers, it raises the most hopeful kind of error."""

    models: Sequence[Model]

    def complete(self, request: Request) -> Reply:
        errors: list[ModelError] = []
        skipped: list[BreakerOpen] = []
        for model in self.models:
            try:
                return model.complete(request)
            except BreakerOpen as error:
                skipped.append(error)
            except ModelError as error:
                errors.append(error)

        causes = " Then ".join(map(str, errors))
        if passing := [error for error in errors if not isinstance(error, ModelRefused)]:
            raise ModelError(causes, wait=min(error.wait for error in passing))
        if skipped:
            raise min(skipped, key=lambda error: error.wait)
        raise ModelRefused(causes)
