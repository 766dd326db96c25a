"""Runs on changed data: matching rows to a previous split, so that none changes part."""
