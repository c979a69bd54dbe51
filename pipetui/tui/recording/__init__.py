"""The screen for a recording or a trace."""
