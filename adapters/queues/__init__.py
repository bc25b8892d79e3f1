"""The Redis inbox of incoming events, the outbox of outgoing messages, and rate counters."""
