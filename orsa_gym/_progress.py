"""The progress bar of every long job. It goes to standard error, which leaves standard output to results."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn, TimeRemainingColumn


@contextmanager
def progress_bar(title: str, show: bool) -> Iterator[Callable[[float, str], None]]:
    """Gives a function to call with the share that is done and a short status."""
    columns = (BarColumn(20), TaskProgressColumn(), TimeElapsedColumn(), TimeRemainingColumn())
    status = TextColumn("{task.description}", markup=False)
    with Progress(title, *columns, status, console=Console(stderr=True), disable=not show, refresh_per_second=2) as bar:
        task = bar.add_task("", total=1)
        try:
            yield lambda done, text: bar.update(task, completed=done, description=text)
        except Exception:
            # Take the bar away, so that the error's one line stands alone.
            bar.live.transient = bar.disable = True
            bar.live.stop()
            raise
