"""Timelines from what ranks wrote: recordings, profiler traces and exported traces."""
