"""Test a job with its real skills and a scripted model. See docs/testing.md."""

from matins.testing.model import HttpError, Request, ScriptedModel, call, finish
from matins.testing.sandbox import Result, Sandbox

__all__ = ["HttpError", "Request", "Result", "Sandbox", "ScriptedModel", "call", "finish"]
