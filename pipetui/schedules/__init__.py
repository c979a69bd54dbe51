"""Schedules as data: actions, generators, the checker and torch's CSV format."""
