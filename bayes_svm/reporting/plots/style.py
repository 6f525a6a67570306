"""What the plots share."""

from typing import Any

import matplotlib.pyplot as plt
from matplotlib.axes import Axes

# Okabe and Ito's colour-blind safe palette. Series differ in line style or marker too.
BLUE, ORANGE, GREEN, RED, PINK, SKY = COLOURS = "#0072B2", "#E69F00", "#009E73", "#D55E00", "#CC79A7", "#56B4E9"
MARKERS: Any = "o^sDv"
MOST_POINTS = 2000  # More would only hide each other.


def axes_for(ax: Axes | None, height: float = 4.2, width: float = 6) -> Axes:
    return ax or plt.subplots(figsize=(width, height), layout="constrained")[1]


def plain(value: object) -> str:
    """Short, and never read as a formula."""
    text = str(value)
    return (text if len(text) <= 32 else text[:31] + "…").replace("$", r"\$")
