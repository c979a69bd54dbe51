"""Grids of configurations, measured in pairs and judged with intervals."""
