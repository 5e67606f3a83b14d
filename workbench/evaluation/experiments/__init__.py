"""Experiments: their requests, reports and history."""
