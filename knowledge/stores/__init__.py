"""The store protocol and its LanceDB and Weaviate implementations."""
