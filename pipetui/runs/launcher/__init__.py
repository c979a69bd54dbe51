"""The warm process that forks ranks, and the supervisor's side of those ranks."""
