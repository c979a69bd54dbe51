"""Timing and memory hooks on any of torch's schedules. This package imports torch."""
