"""Feature extractors and their cache."""
