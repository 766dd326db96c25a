"""Copying rows to their parts, in the order asked."""
