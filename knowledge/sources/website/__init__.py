"""The website source: crawler, HTTP client, links and download cache."""
