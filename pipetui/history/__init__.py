"""Every run and sweep, kept in SQLite in the data folder."""
