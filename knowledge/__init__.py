"""Document sources, parsers, indexing, embedding, stores and search."""
