"""Arrays in, assignments out. Nothing here knows of files."""
