"""RQ queues and worker, with leases and error handling for jobs."""
