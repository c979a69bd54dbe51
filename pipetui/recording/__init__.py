"""Timing and memory hooks on torch's schedules and Megatron's. Its modules import torch."""
