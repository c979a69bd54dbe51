"""The search for a better order on one placement: heuristic, bounds and solver."""
