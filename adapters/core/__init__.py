"""Platform-neutral events, replies, errors, base settings and the adapter protocols."""
