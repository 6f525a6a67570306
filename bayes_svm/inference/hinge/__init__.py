"""The hinge posterior: its mode, its Gaussian approximation and its exact sampler."""

ADVICE = "Raise draws, or raise temperature (or lower C): a very large C / temperature makes the hinge a wall."
