"""Timelines as data, and everything that can be read off one."""
