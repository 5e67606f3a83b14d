"""Recipes, datasets of faces, the recogniser and its model file."""
