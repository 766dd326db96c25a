"""A file for each check: a view of the split in, findings out."""
