"""The files that people write, and what they mean: jobs, steps, triggers and matins.yaml."""
