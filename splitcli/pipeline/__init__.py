"""The steps of a split, in order: scan, dependence, assign, describe, write."""
