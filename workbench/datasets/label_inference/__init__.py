"""Inferring which part of a path or table names the person."""
