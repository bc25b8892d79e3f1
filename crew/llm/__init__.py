"""The Messages API client, with prompts, token estimates, prices and budgets."""
