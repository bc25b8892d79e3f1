"""Search: query building, retrieval, ranking, confidence and excerpts."""
