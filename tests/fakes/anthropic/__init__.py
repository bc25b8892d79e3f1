"""A fake Anthropic Messages API."""
