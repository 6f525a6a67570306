"""An independent proposal for a posterior of one or two parameters: its own density, on a grid."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bayes_svm.arrays import Array

DEPTH = 20  # The grid holds every cell whose log density is within this of the highest.
FINEST = 1e-9  # A cell's width. A density that is narrower still is a point, so zooming stops.


@dataclass(frozen=True)
class Histogram:
    centres: Array  # (cells, parameters)
    widths: Array
    log_heights: Array

    @classmethod
    def of(cls, log_density: Callable[[Array], Array], lows: Array, highs: Array, cells: int) -> Histogram:
        """Zoom in from the box between `lows` and `highs`, with so many `cells` along each side."""
        places = np.indices([cells] * len(lows)).reshape(len(lows), -1).T
        while True:
            widths = (highs - lows) / cells
            centres = lows + widths * (places + 0.5)
            heights = log_density(centres)
            live = heights > heights.max() - DEPTH
            first, last = places[live].min(axis=0), places[live].max(axis=0)
            if ((last - first > cells / 3) | (widths < FINEST)).all():
                live = heights > heights.max() - 2 * DEPTH
                return cls(centres[live], widths, heights[live] - heights.max())
            lows, highs = lows + widths * (first - 1), lows + widths * (last + 2)

    @property
    def shares(self) -> Array:
        return np.exp(self.log_heights) / np.exp(self.log_heights).sum()

    def __call__(self, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """Points, and their log density up to a constant."""
        chosen = rng.permutation(np.repeat(np.arange(len(self.centres)), rng.multinomial(count, self.shares)))
        within_cells = self.widths * (rng.random((count, len(self.widths))) - 0.5)
        return self.centres[chosen] + within_cells, self.log_heights[chosen]
