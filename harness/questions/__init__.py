"""Writes a test set from a corpus."""
