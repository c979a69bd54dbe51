"""The built-in model and the processes that train it. It is launched, never imported."""
