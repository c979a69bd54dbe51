"""Predicting a timeline from a schedule and costs, and reading costs off a timeline."""
