"""The frameworks that run a plan, each with the lines that load its CSV."""
