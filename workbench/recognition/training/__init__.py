"""Fitting a recipe's method to the rows of a dataset."""
