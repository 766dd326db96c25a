"""Array tools that know nothing of files or splits."""
