"""Evaluation, comparison, tuning, the papers and reports."""
