"""The frameworks that run a plan, and the settings that each needs."""
