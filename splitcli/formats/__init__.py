"""A file for each format, and the table that reads any of them chunk by chunk."""
