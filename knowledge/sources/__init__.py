"""Document sources: directories, S3 buckets and websites."""
