"""The checks, a file for each family. Each takes a view of the split and yields findings."""
