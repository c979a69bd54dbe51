"""The frameworks that run a plan: what each can run, and its settings."""
