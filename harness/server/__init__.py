"""`harness serve`: a job's metrics over HTTP."""
