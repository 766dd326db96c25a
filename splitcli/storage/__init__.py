"""Files and folders, local or behind a URL."""
