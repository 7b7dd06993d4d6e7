"""The agent step: a conversation with a model, rebuilt from the journal on every attempt."""
