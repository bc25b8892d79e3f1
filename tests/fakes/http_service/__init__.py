"""A fake HTTP service that records requests."""
