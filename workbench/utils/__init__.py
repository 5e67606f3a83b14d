"""Plumbing shared by every layer."""
