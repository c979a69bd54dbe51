"""Editing a schedule block by block."""
