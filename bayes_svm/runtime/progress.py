"""The progress bar, and stopping a run's workers."""

import threading
import time
from concurrent.futures import CancelledError
from typing import Any

QUIET_SECONDS = 2.0  # A bar for a shorter run would only flicker.
REDRAW_SECONDS = 0.25  # Often enough to look alive, and too seldom to cost.


class Progress:
    """A bar that appears once a run is slow, and the flag that stops the run's workers."""

    def __init__(self, visible: bool = False) -> None:
        self.visible = visible
        self.show_at = time.monotonic() + QUIET_SECONDS if visible else float("inf")
        self.stopped = False
        self.stage, self.done, self.total = "", 0, 0
        self.bar: Any = None
        self.lock = threading.Lock()

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return Progress, ()  # Workers in other processes stay silent.

    def update(self, stage: str, done: int, expected: int) -> None:
        if self.stopped:
            raise CancelledError
        with self.lock:
            if stage != self.stage:
                self.stage, self.done, self.total = stage, 0, 0
            self.done += done
            self.total += expected
            if time.monotonic() > self.show_at:
                self._draw()

    def _draw(self) -> None:
        from tqdm import tqdm

        if self.bar is None:
            layout = "{desc}: {percentage:3.0f}%|{bar:30}| {n}/{total}"
            self.bar = tqdm(desc=self.stage, total=1, bar_format=layout, leave=False)
        self.bar.desc, self.bar.n, self.bar.total = self.stage, self.done, max(self.total, self.done, 1)
        self.bar.refresh()
        self.show_at = time.monotonic() + REDRAW_SECONDS

    def close(self) -> None:
        self.stopped = True
        if self.bar is not None:
            self.bar.close()
