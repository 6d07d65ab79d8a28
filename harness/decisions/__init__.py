"""From scores to decisions: comparisons, gates, the ranking of a matrix, calibration."""
