"""What executes a run. Its steps see only the journal, the models and the tools."""

from dataclasses import dataclass

from matins_worker.claim import Claim
from matins_worker.journal import Journal
from matins_worker.model.interface import Models
from matins_worker.tools.interface import Tools


@dataclass(frozen=True)
class Runtime:
    claim: Claim
    journal: Journal
    models: Models
    tools: Tools
