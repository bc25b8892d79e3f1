"""Platform-neutral events and replies, their Redis queues, and one subpackage per platform."""
