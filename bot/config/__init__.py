"""Settings models, loading of the environment and `deskcrew.toml`, and error formatting."""
