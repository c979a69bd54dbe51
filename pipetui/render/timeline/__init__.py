"""Drawing a timeline, for a terminal or as a file."""
