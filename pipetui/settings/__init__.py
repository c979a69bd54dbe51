"""Every setting, declared once for the form, the flags and TOML; the rules; profiles."""
