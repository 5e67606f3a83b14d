"""Explanations of the methods and of single matches, computed on the user's data."""
