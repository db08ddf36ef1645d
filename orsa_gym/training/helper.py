"""A second process that runs one lane.

The default model's operations are so small that torch's threads gain nothing on some processors, and Python's threads
would queue for the GIL. The helper holds no state, writes nothing, and ends when its pipe closes.
"""

import os
import pickle
import subprocess
import sys
import threading
import warnings
from collections.abc import Callable
from contextlib import suppress
from typing import IO, Any

import torch
from torch.nn.utils import parameters_to_vector

from orsa_gym.models.base import Memory, SlotModel
from orsa_gym.models.devices import keep_freed_memory
from orsa_gym.training.lane import Lane, LanePlan, Share, Turn, pieces


class Helper:
    """Until it has started, and if it stops, the caller runs the lane itself, with the same result."""

    def __init__(self, model: SlotModel, plan: LanePlan) -> None:
        self._weights, self._ready = list(model.parameters()), threading.Event()
        self._process = subprocess.Popen(
            [sys.executable, "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env={**os.environ, "PYTHONPATH": os.pathsep.join(sys.path), "PYTHONSAFEPATH": "1"},
            start_new_session=True,  # Ctrl-C is the caller's to handle
        )
        self._requests: Any = self._process.stdin
        self._replies: Any = self._process.stdout
        setup = pickle.dumps((model, plan, torch.get_num_threads()))
        self._greeting = threading.Thread(target=self._greet, args=(setup,), daemon=True)
        self._greeting.start()

    def ask(self, turn: Turn) -> Callable[[], Share | None]:
        """Start on a step. The function returned waits for the result, which is None if the helper cannot give one."""
        if not self._ready.is_set():
            return lambda: None
        with suppress(OSError):  # `_answer` finds that out too
            values = parameters_to_vector(self._weights).detach().numpy()
            _send(self._requests, (turn.step, turn.progress, values, _to_arrays(turn.carried)))
        return self._answer

    def close(self) -> None:
        self._process.kill()
        self._greeting.join()
        with suppress(OSError):
            self._process.__exit__(None, None, None)

    def _greet(self, setup: bytes) -> None:
        with suppress(OSError, EOFError):
            self._requests.write(setup)
            self._requests.flush()
            pickle.load(self._replies)
            self._ready.set()

    def _answer(self) -> Share | None:
        try:
            loss, gradient, carried = pickle.load(self._replies)
        except (EOFError, pickle.UnpicklingError):
            self._ready.clear()
            warnings.warn("The helper process has stopped. Training goes on without it, more slowly.", stacklevel=1)
            return None
        return Share(torch.tensor(loss), torch.from_numpy(gradient), _to_memory(carried))


def _send(pipe: IO[bytes], message: object) -> None:
    pickle.dump(message, pipe, pickle.HIGHEST_PROTOCOL)
    pipe.flush()


def _to_arrays(memory: Memory | None) -> Any:
    """Arrays pickle much faster than tensors."""
    return memory and [part.numpy() for part in memory]


def _to_memory(arrays: Any) -> Memory | None:
    return arrays and Memory(*map(torch.tensor, arrays))


def _serve(requests: IO[bytes], replies: IO[bytes]) -> None:
    model, plan, threads = pickle.load(requests)
    torch.set_num_threads(threads)
    torch.set_flush_denormal(True)
    keep_freed_memory()
    lane, weights = Lane(model, plan), list(model.parameters())
    _send(replies, "ready")
    while True:
        step, progress, values, carried = pickle.load(requests)
        for weight, value in pieces(torch.from_numpy(values), weights):
            weight.detach().copy_(value)
        share = lane.run(Turn(step, progress, _to_memory(carried)))
        _send(replies, (share.loss.item(), share.gradient.numpy(), _to_arrays(share.carried)))
        lane.read_ahead(step + 1)


if __name__ == "__main__":
    _replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever a library prints must stay out of the replies
    _serve(sys.stdin.buffer, _replies)
