"""The one door to models: keys, concurrency, retries, the cache and the usage count."""
