"""Metrics that ask an LLM. `judge` makes the calls, `steps` are the ones that metrics share."""
