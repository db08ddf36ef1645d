"""The processes that share a run: one, or those that `torchrun` or `accelerate launch` started."""

import atexit
import os

import torch
from accelerate import PartialState
from torch import distributed, nn

from orsa_gym._errors import OrsaError


class Processes:
    """A single process leaves Accelerate alone: its state is one for the whole program, and may be the caller's."""

    def __init__(self, device: torch.device) -> None:
        self.device, self.index, self.count = device, 0, 1
        if int(os.environ.get("WORLD_SIZE", "1")) > 1:
            if device.index is not None:
                raise OrsaError(f"Each process takes a GPU of its own, so leave out the number in {str(device)!r}.")
            here = int(os.environ.get("LOCAL_WORLD_SIZE", "1"))
            if device.type == "cuda" and here > (gpus := torch.cuda.device_count()):
                raise OrsaError(
                    f"Each process takes a GPU of its own, and this machine has {gpus} for {here} processes: "
                    f"use --nproc-per-node {gpus}, or --device cpu."
                )
            is_ours, state = not distributed.is_initialized(), PartialState(cpu=device.type == "cpu")
            if is_ours:  # a group whose threads outlive Python can abort the process as it exits
                atexit.register(state.destroy_process_group)
            self.index, self.count = state.process_index, state.num_processes
            self.device = device if device.type == "cpu" else state.device

    def share(self, model: nn.Module) -> nn.Module:
        """The model, such that its backward pass averages the gradients over the processes."""
        # The buffers are constants, so they need not be sent at every step.
        return model if self.count == 1 else nn.parallel.DistributedDataParallel(model, broadcast_buffers=False)

    def largest(self, *values: float) -> list[float]:
        """Each value's maximum over the processes. It waits for them all."""
        if self.count == 1:
            return list(values)
        tensor = torch.tensor(values, device=self.device)
        distributed.all_reduce(tensor, distributed.ReduceOp.MAX)
        return tensor.tolist()

    def wait(self) -> None:
        self.largest(0.0)
