"""Writing what is on the screen to files. Only the `figures` package imports matplotlib."""
