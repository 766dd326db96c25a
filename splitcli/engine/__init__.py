"""Arrays in, assignments out. `at_random` and `by_time` each make a `Plan`.

Stored splits replay through this code, so every constant and operation in it is part of the
stored format. It uses integer arithmetic, no NumPy generator and no sort that leaves ties.
"""
