"""A fake remote agent on the real A2A SDK."""
