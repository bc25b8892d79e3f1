"""What approvals, tickets and learned answers share: storage, audit, redelivery."""
