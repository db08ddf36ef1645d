"""Algorithm 1 of the paper. Equation numbers are the paper's."""

from abc import abstractmethod
from typing import Any, NamedTuple, TypeVar

import torch
from torch import Tensor, nn

from orsa_gym.models.frame import Viewpoints
from orsa_gym.models.interface.model import SlotModel
from orsa_gym.models.interface.tensors import Clips, Frames
from orsa_gym.models.orsa.config import OrsaConfig

Config = TypeVar("Config", bound=OrsaConfig)
State = TypeVar("State", bound=tuple[Any, ...])


class OrsaState(NamedTuple):
    history: Tensor  # (B, W, K, D), the latest slot sets, oldest first
    filled: Tensor  # (B,), how many of them come from views


class Tokens(NamedTuple):
    """One encoded view of each of B scenes."""

    keys: Tensor  # (B, N, *)
    values: Tensor  # (B, N, *)
    pixels: Tensor  # (B, H, W, 3)
    viewpoints: Viewpoints


class Update(NamedTuple):
    slots: Tensor  # (B, K, D)
    log_attention: Tensor  # (B, K, N), normalised over the slots


class Steps(NamedTuple):
    """What each observed view gave."""

    tokens: list[Tokens]
    updates: list[Update]
    goes_on: Tensor  # (B,), whether a scene had been seen before these views


class Orsa(SlotModel[Config, State]):
    """A subclass supplies the parts. With no refiner this is ORSA, the paper's ablation."""

    encoder: nn.Module  # (pixels, viewpoints) -> keys, values
    slot_attention: nn.Module  # (slots, Tokens) -> Update
    refiner: nn.Module | None  # (history, filled, Update) -> slots

    def _step(self, tokens: Tokens, history: Tensor, filled: Tensor) -> tuple[Update, Tensor, Tensor]:
        """One pass of the first loop: z_o with its attention, then the history that ends in it."""
        update = self.slot_attention(history[:, -1], tokens)  # Eq. 4
        slots = self.refiner(history, filled, update) if self.refiner else update.slots  # Eq. 5-8
        history = torch.cat([history[:, 1:], slots[:, None]], 1)
        return update._replace(slots=slots), history, (filled + 1).clamp(max=self.config.window)

    def _start(self, batch_size: int, num_slots: int) -> OrsaState:
        history = self._initial_slots(num_slots).expand(batch_size, self.config.window, -1, -1)
        return OrsaState(history, history.new_zeros(batch_size, dtype=torch.long))

    def _observe(self, before: OrsaState, frames: Frames) -> OrsaState:
        keys, values = self.encoder(frames.images, frames.viewpoints)  # Eq. 1-3
        _, history, filled = self._step(Tokens(keys, values, frames.images, frames.viewpoints), *before)
        return OrsaState(history, filled)

    def _loss(self, before: OrsaState, clips: Clips) -> tuple[Tensor, OrsaState]:
        pixels, viewpoints, observed = clips.images, clips.viewpoints, clips.observed
        queried = pixels.shape[1] - observed
        updates, history, filled = [], before.history, before.filled
        encoded = self._encode_all(pixels, viewpoints, observed)  # Eq. 1-3
        for tokens in encoded:
            update, history, filled = self._step(tokens, history, filled)
            updates.append(update)
        # An observed view is drawn from its own z_o (Eq. 12), a queried one from the last (Eq. 14).
        slots = torch.stack([update.slots for update in updates + queried * updates[-1:]], 1)
        errors, penalty = self._view_errors(slots, clips, Steps(encoded, updates, before.filled > 0))  # Eq. 9-10
        loss = errors.mean(0) @ view_weights(observed, queried).to(errors) + penalty  # Eq. 11
        return loss, OrsaState(history, filled)

    def _encode_all(self, pixels: Tensor, viewpoints: Viewpoints, observed: int) -> list[Tokens]:
        """The observed views in order. They do not depend on the slots, so one call encodes them all."""
        scenes, views = pixels.shape[:2]
        rows = torch.arange(scenes * views, device=pixels.device).view(scenes, views).T[:observed]
        shown = pixels[:, :observed].transpose(0, 1).contiguous()
        encoded = self.encoder(shown.flatten(0, 1), viewpoints.select(rows.flatten()))
        keys, values = (part.split(scenes) for part in encoded)
        return [Tokens(keys[o], values[o], shown[o], viewpoints.select(rows[o])) for o in range(observed)]

    @abstractmethod
    def _initial_slots(self, num_slots: int) -> Tensor:
        """z_0, (K, D)."""

    @abstractmethod
    def _view_errors(self, slots: Tensor, clips: Clips, steps: Steps) -> tuple[Tensor, Tensor | float]:
        """The error (B, V) of drawing each view from slots (B, V, K, D), and any further term of the loss."""


def view_weights(observed: int, queried: int) -> Tensor:
    """Each view's weight in the loss: falling over the observed views (Eq. 13), equal over the queried (Eq. 15)."""
    falling = 2 * torch.arange(observed, 0, -1) / (observed * (observed + 1))
    return torch.cat([falling, torch.ones(queried) / queried])
