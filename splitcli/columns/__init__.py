"""From cells to meaning: labels, numbers, times, groups and the sameness of rows."""
