"""The Redis connection, embedded Redis, schema version, chat state and heartbeats."""
