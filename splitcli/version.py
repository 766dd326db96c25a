VERSION = "0.2.0"
# Raised whenever the same input and options would give other rows. Replay keeps the older rules.
ALGORITHM_VERSION = 2
