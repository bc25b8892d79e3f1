"""Per-request state and the steps around the model: input checks, validation and fallback."""
