"""Tools that an operator configures: HTTP, MCP, A2A and Python plug-ins."""
