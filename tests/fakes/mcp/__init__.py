"""A fake MCP server on the real SDK."""
