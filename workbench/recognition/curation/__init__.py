"""Checking, clustering and editing labelled faces."""
