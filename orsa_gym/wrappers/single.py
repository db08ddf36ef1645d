"""Slots for one Gymnasium environment."""

from typing import Any, SupportsFloat, Unpack

import gymnasium as gym

from orsa_gym._errors import OrsaError
from orsa_gym.models.loading import ModelSource
from orsa_gym.wrappers.encoder import Observation, SlotEncoder, SlotOptions
from orsa_gym.wrappers.inputs import find_cameras, resets_itself, spec_arguments
from orsa_gym.wrappers.slotted import Slotted, with_pictures


class SlotObservation(Slotted, gym.Wrapper[Observation, Any, Observation, Any], gym.utils.RecordConstructorArgs):
    """Replaces the image with `slots` and `presence`: a frozen model's memory of the episode so far.

    Args:
        env: Its observations are a `Dict` with an image and, for most models, a pose. The image is (H, W, 3) or
            (3, H, W), of uint8 or of floats between its space's bounds. Tensors give tensors, on the same device.
        model: A shipped name, a folder, or a loaded model, which is shared and left as it is.
        device: "auto" (CUDA when there is one, or wherever a loaded model is), "cpu", "cuda" and so on.
        image_key: The observation's key for the image. Keys that the model does not read pass through. For several
            cameras, this and the next three are lists; an adapter's cameras need none.
        pose_key: The observation's key for the pose, which also passes through.
        depth_key: The observation's key for a depth image (H, W), for a model that reads depths.
        camera: By default the environment's `camera` attribute, or failing that the model's.
        num_slots: By default the number that the model was trained with.
        keep_image: Leave the image, and any depth image, in the observation.
        masks: Add `masks` (K, H, W), which share the image's pixels among the slots. `render` then draws them.
        memory: False clears the memory at every step.
        reload_model: Take up newer weights between episodes: True for those of the folder that `model` names, or
            another folder to watch. An episode keeps the weights that it began with.
        fast: On a CPU, run the three ORSA-T models through ONNX Runtime. False keeps plain torch.
        num_threads: The threads that run the model. By default the fast path has one for each core, and torch has one.
        trust_code: Allow a model whose class is in Python code inside its own folder.
    """

    def __init__(self, env: gym.Env[Any, Any], model: ModelSource = None, **options: Unpack[SlotOptions]) -> None:
        if not isinstance(env, gym.Env):
            raise OrsaError(
                f"SlotObservation wraps one Gymnasium env, not a {type(env).__name__}. For many, use "
                "VectorSlotObservation, or orsa_gym.sb3.VecSlotObservation with Stable-Baselines3."
            )
        gym.utils.RecordConstructorArgs.__init__(self, _disable_deepcopy=True, **spec_arguments(model=model, **options))
        gym.Wrapper.__init__(self, env)
        self._slot_encoder = SlotEncoder(env.observation_space, 1, find_cameras(env), model, **options)
        self.observation_space = self._slot_encoder.observation_space
        self._resets_itself = resets_itself(env)
        if self._slot_encoder.gives_masks:
            self.metadata = with_pictures(env.metadata)

    @property
    def render_mode(self) -> str | None:  # type: ignore[override]
        return "rgb_array" if self._slot_encoder.gives_masks else self.env.render_mode

    def render(self) -> Any:
        """With `masks`, the latest image with the slots drawn over it. Otherwise the environment's own picture."""
        return self._slot_encoder.render(0) if self._slot_encoder.gives_masks else self.env.render()

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        self._slot_encoder.forget()
        return self._slot_encoder.encode_one(observation), info

    def step(self, action: Any) -> tuple[Observation, SupportsFloat, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        try:
            return self._slot_encoder.encode_one(observation), reward, terminated, truncated, info
        finally:
            if self._resets_itself and (terminated or truncated):
                self._slot_encoder.forget()
