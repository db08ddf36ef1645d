"""Where a benchmark's jobs run. Each way gives every job as it ends, with what went wrong or None."""

import multiprocessing
import os
import time
from collections.abc import Generator, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from pathlib import Path
from typing import Any

from orsa_gym._errors import OrsaError
from orsa_gym.workflows.benchmark.job import Job

Ended = Generator[tuple[Job, str | None], None, None]

_SECONDS_PER_LOOK = 1.0
_SLURM = {"name": "orsa-gym", "timeout_min": 12 * 60, "cpus_per_task": 1, "mem_gb": 4}
_MOST_TIMEOUTS = 20


def on_cores(jobs: Sequence[Job], at_once: int | None) -> Ended:
    if (count := min(at_once or _cores(), len(jobs))) <= 1:
        yield from ((job, _attempt(job)) for job in jobs)
        return
    waiting = list(jobs)
    with ProcessPoolExecutor(count, multiprocessing.get_context("spawn")) as pool:
        # The pool gets no more than it can start, or after Ctrl-C it would go on with those that it had queued.
        running: dict[Any, Job] = {}
        while waiting or running:
            while waiting and len(running) < count:
                running[pool.submit(_attempt, waiting[0])] = waiting[0]
                del waiting[0]
            future = next(as_completed(running))
            if future.exception() and not isinstance(future.exception(), KeyboardInterrupt):
                raise OrsaError("A job's process died, perhaps for want of memory: run it again with fewer jobs.")
            yield running.pop(future), future.result()


def through_submitit(
    jobs: Sequence[Job], at_once: int | None, logs: Path, parameters: Mapping[str, Any], local: bool
) -> Ended:
    """Slurm gets one array of jobs. Submitit's local executor has no queue, so it gets them as others end."""
    executor = _submitit_executor(logs, parameters, local, at_once)
    waiting, running = list(jobs), list[tuple[Any, Job]]()
    limit = (at_once or _cores()) if local else len(jobs)
    try:
        while waiting or running:
            if started := waiting[: limit - len(running)]:
                del waiting[: len(started)]
                running += zip(executor.submit_array([_Requeued(job) for job in started]), started, strict=True)
            time.sleep(_SECONDS_PER_LOOK)
            for submitted, job in [pair for pair in running if pair[0].done()]:
                running.remove((submitted, job))
                yield job, f"see {submitted.paths.stderr}" if submitted.exception() else submitted.result()
    finally:
        for submitted, _ in running:
            submitted.cancel(check=False)


class _Requeued:
    """Submitit calls `checkpoint` when a job is preempted or out of time, and queues what that returns."""

    def __init__(self, job: Job) -> None:
        self._job = job

    def __call__(self) -> str | None:
        return _attempt(self._job)

    def checkpoint(self) -> Any:
        from submitit.helpers import DelayedSubmission

        return DelayedSubmission(self)


def _submitit_executor(logs: Path, parameters: Mapping[str, Any], local: bool, at_once: int | None) -> Any:
    try:
        import submitit
    except ImportError as error:
        raise OrsaError("This executor needs submitit: pip install 'orsa-gym[slurm]'.") from error
    limit = {"slurm_array_parallelism": at_once} if at_once else {}
    try:
        executor = submitit.AutoExecutor(logs, "local" if local else "slurm", slurm_max_num_timeout=_MOST_TIMEOUTS)
        executor.update_parameters(**_SLURM | limit | dict(parameters))
    except (AssertionError, NameError, RuntimeError, TypeError, ValueError) as error:
        raise OrsaError(f"Submitit cannot run these jobs: {' '.join(str(error).split())}") from error
    return executor


def _attempt(job: Job) -> str | None:
    """A run that breaks down must not stop the others."""
    try:
        job()
    except (OrsaError, OSError) as error:
        return str(error)
    except Exception as error:
        return repr(error)
    return None


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
