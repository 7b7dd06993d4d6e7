"""A run's way to the world: skills, messages, people and outside work."""
