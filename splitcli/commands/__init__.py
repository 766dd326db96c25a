"""A file for each command. The command line and the Python API both call these."""
