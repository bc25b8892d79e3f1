"""Helpers shared by adapters: downloads, proxies, tasks, retries and typing indicators."""
