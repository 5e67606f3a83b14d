"""Reusable widgets and layout builders."""
