"""The FastAPI application: HTTP API, middleware and the console's static files."""
