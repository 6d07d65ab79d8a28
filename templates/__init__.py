"""Haystack pipelines, prompts and the example job. No code."""
