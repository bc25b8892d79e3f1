"""A fake Open-Meteo API."""
