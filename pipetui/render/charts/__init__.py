"""Charts: what one holds, and drawing it."""
