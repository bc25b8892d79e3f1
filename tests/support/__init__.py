"""Shared test helpers: polling, real servers, deployments and the platform harness."""
