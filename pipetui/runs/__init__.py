"""Launching and supervising ranks, and folding what they report into a run's state."""
