"""One picture of every room, drawn by other threads while the caller goes on with physics, rewards and resets.

The other threads run compiled code only. Given Python of their own, they would spend their time waiting for the GIL.
They spin through short waits, because on a virtual machine waking an idle core can cost more than a step.
"""

import os
import time
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache

import numpy as np
from numpy.typing import NDArray

from orsa_gym.room.physics import Rows
from orsa_gym.room.raycast_kernel import DRAWN, all_drawn, mark_ready
from orsa_gym.room.renderers import Job, Renderer, States, Truth, blank_images

_PATIENCE = 400_000  # looks at a picture's state, about 3 ms
_BACK_TO_BACK_SECONDS = 0.003


@cache
def _pool(process_id: int, threads: int) -> ThreadPoolExecutor:
    """A forked child has none of its parent's threads, so each process gets a pool of its own."""
    return ThreadPoolExecutor(threads, "orsa-gym")


class Helpers:
    """When drawings come back to back, these stay awake in between by waiting for the states' spare last entry.

    When the caller's own work between drawings takes much longer, they are left asleep. They could save little, and
    would push the threads of that work, such as torch's, off their cores.
    """

    def __init__(self, count: int) -> None:
        self._count, self._running, self._wanted = count, list[Future[None]](), False
        self._began_at = self._finished_at = time.monotonic()
        self._states: States = np.zeros(1, np.int32)

    def __reduce__(self) -> tuple[type["Helpers"], tuple[int]]:
        """Running threads cannot be copied, and a copy needs none."""
        return Helpers, (self._count,)

    def begin(self, states: States) -> None:
        now = time.monotonic()
        pause, latest = now - self._finished_at, self._finished_at - self._began_at
        self._began_at, self._wanted = now, pause < _BACK_TO_BACK_SECONDS + 2 * latest
        if pause > _BACK_TO_BACK_SECONDS:
            states[-1] = DRAWN

    def share(self, job: Job, states: States) -> None:
        if not self._wanted:
            return
        if states is not self._states:
            self._states[-1], self._states, self._running = DRAWN, states, []
        self._running = [helper for helper in self._running if not helper.done()]
        for _ in range(self._count - len(self._running)):
            self._running.append(_pool(os.getpid(), self._count).submit(job, _PATIENCE))

    def finish(self) -> None:
        """Return when no picture is left in a helper's hands."""
        if not all_drawn(self._states):
            self._states[-1] = DRAWN
            for helper in self._running:
                helper.result()
        self._finished_at = time.monotonic()


class Drawing:
    """`images` and `truth` have an entry for each of `rows`, which must be all the rooms in order."""

    def __init__(
        self, renderer: Renderer, rows: Rows, camera: int, size: int, truth: bool, helpers: Helpers | None
    ) -> None:
        self.images, self.truth = blank_images(len(rows), size), Truth.blank(len(rows), size) if truth else None
        self._states, self._helpers = np.zeros(len(rows) + 1, np.int32), helpers
        self._draw = renderer.job(rows, camera, self.images, self.truth, self._states)
        if helpers:
            helpers.begin(self._states)

    def add(self, rows: Rows) -> None:
        """These rooms can be drawn, and will not change until `finish`."""
        mark_ready(self._states, rows)
        if self._helpers:
            self._helpers.share(self._draw, self._states)

    def finish(self) -> None:
        """Draw the rest of what was added."""
        self._draw(0)
        if self._helpers:
            self._helpers.finish()

    def black_out(self, mask: NDArray[np.bool_]) -> None:
        """Make these finished pictures show nothing."""
        self.images[mask] = 0
        if self.truth:
            self.truth.geoms[mask], self.truth.depths[mask] = -1, 0
