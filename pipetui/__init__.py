"""A terminal workbench for pipeline-parallel schedules."""

__version__ = "0.1.0"
