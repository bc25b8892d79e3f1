"""A fake Discord HTTP API and gateway."""
