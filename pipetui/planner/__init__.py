"""Finding the best schedule and layer split: ranking, order search, bounds and the race."""
