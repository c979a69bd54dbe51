"""Workloads as data: what each layer, stage and link costs in time and in bytes."""
