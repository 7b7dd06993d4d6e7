"""Calling a model, inside its deadline and its budgets."""
