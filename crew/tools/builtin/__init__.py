"""Built-in tools: email, calculator, time zones, weather, page fetch, tables."""
