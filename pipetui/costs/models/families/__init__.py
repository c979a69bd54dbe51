"""From the keys of a Hugging Face config.json to an architecture, family by family."""
