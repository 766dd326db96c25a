"""The survey: ways in which rows depend on each other, found without being told."""
