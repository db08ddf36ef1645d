"""Running jobs that give up the GIL side by side."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache
from typing import TypeVar

Item, Result = TypeVar("Item"), TypeVar("Result")


@cache
def _pool(process_id: int) -> ThreadPoolExecutor:
    """A forked child has none of its parent's threads, so each process gets a pool of its own."""
    return ThreadPoolExecutor(thread_name_prefix="orsa-gym")


def side_by_side(job: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """Like `map`. The calling thread takes the first item, and nothing is left running on an error."""
    others = [_pool(os.getpid()).submit(job, item) for item in items[1:]]
    try:
        return [job(items[0]), *(other.result() for other in others)]
    except BaseException:
        wait(others)
        raise
