"""From a caller's arrays to the tensors that a model's step takes. Every check of them is here."""

import math
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, cast

import torch
from numpy.typing import NDArray
from torch import Tensor

from orsa_gym._errors import OrsaError, check_integer
from orsa_gym._limits import MAX_STORED_SIDE
from orsa_gym.camera import Camera, as_poses, z_up_rotation
from orsa_gym.models.devices import upload
from orsa_gym.models.fitting import Size, fit_camera, fit_images, fit_labels
from orsa_gym.models.frame import Viewpoints
from orsa_gym.models.interface.config import ModelConfig
from orsa_gym.models.interface.tensors import Array, Frames, Labels

_FOVY_TOLERANCE = 0.1


class Checked(NamedTuple):
    """`Frames` whose images are still uint8, so that a large batch can be converted piece by piece."""

    images: Tensor
    viewpoints: Viewpoints
    depths: Tensor | None

    def frames(self, rows: slice = slice(None)) -> Frames:
        depths = None if self.depths is None else self.depths[rows]
        return Frames(self.images[rows].float().mul_(1 / 255), self.viewpoints.select(rows), depths)


@dataclass(frozen=True)
class Inputs:
    """Checks and converts arrays for one model."""

    config: ModelConfig
    device: torch.device
    working_size: Callable[[Size], Size]
    needs_poses: bool
    needs_floor: bool

    def tensor(self, values: Array) -> Tensor:
        return values.to(self.device) if isinstance(values, Tensor) else upload(values, self.device)

    def camera(self, given: Camera | None) -> Camera:
        if given is not None and not isinstance(given, Camera):
            raise OrsaError(f"camera must be an orsa_gym.Camera, not {given!r}.")
        return cast(Camera, given or self.config.camera)

    def slots(self, slots: Array, size: int) -> Tensor:
        slots = self.tensor(slots).float()
        if slots.ndim != 3 or slots.shape[2] != size:
            raise OrsaError(f"slots must have shape (B, K, {size}), not {tuple(slots.shape)}.")
        return slots

    def views(
        self,
        images: Array,
        poses: Array | None,
        camera: Camera | None,
        depths: Array | None = None,
        *,
        axes: str = "B",
        fitted: bool = True,
    ) -> Checked:
        """Images with these leading axes, `fitted` to the model's size or left at their own."""
        images = self.tensor(images)
        if images.dtype != torch.uint8 or images.shape[len(axes) + 2 :] != (3,) or not images.numel():
            raise OrsaError(
                f"This model takes uint8 images of shape ({', '.join(axes)}, H, W, 3), "
                f"not {str(images.dtype).removeprefix('torch.')} of shape {tuple(images.shape)}."
            )
        size, leading = (images.shape[-3], images.shape[-2]), images.shape[: len(axes)]
        for side in size:
            check_integer("An image's side", side, 8, MAX_STORED_SIDE)
        target = self.working_size(size) if fitted else size
        if size != target and self.needs_poses:
            camera = fit_camera(self.camera(camera), size, target)
        if depths is None and self.needs_floor and self.camera(camera).floor is None:
            camera = replace(self.camera(camera), floor=0.0)
        fitted_depths = None if depths is None else fit_labels(self._depths(depths, images.shape[:-1]), target)
        return Checked(fit_images(images, target), self.viewpoints(poses, leading, camera), fitted_depths)

    def labels(self, arrays: Mapping[str, Array], shape: tuple[int, ...], frames: Frames) -> Labels:
        """For images of this shape, which became these frames."""
        given = {name: self.tensor(array) for name, array in arrays.items()}
        if "masks" not in given or given["masks"].shape != shape:
            raise OrsaError(f"labels must hold masks of the images' shape, {tuple(shape)}.")
        masks = given["masks"].long()
        masks = torch.where(given["robot_mask"].bool(), -1, masks) if "robot_mask" in given else masks
        positions, radii, present = (given.get(f"object_{name}") for name in ("positions", "radii", "present"))
        return Labels(
            fit_labels(masks, (frames.images.shape[-3], frames.images.shape[-2])),
            None if positions is None else self.config.frame.to_scene(positions.float(), frames.viewpoints.camera),
            None if radii is None else radii.float() / self.config.frame.scale,
            None if present is None else present.bool(),
        )

    def viewpoints(self, poses: Array | None, leading: tuple[int, ...], camera: Camera | None) -> Viewpoints:
        if not self.needs_poses:
            return Viewpoints.unknown(math.prod(leading), self.device)
        if poses is None:
            raise OrsaError(f"{self.config.preset} needs a pose for each image.")
        checked, camera = as_poses(_on_host(poses), tuple(leading)), self.camera(camera)
        if camera.floor is not None and (lowest := (checked[..., :3] @ z_up_rotation(camera)[2]).min()) <= camera.floor:
            raise OrsaError(
                f"A camera is at a height of {lowest:.4g} along {camera.up}, which is not above the floor at "
                f"{camera.floor:.4g}: check the Camera's floor and up."
            )
        # A tensor of 7 numbers keeps its gradient.
        kept = poses.float() if isinstance(poses, Tensor) and poses.shape == checked.shape else checked
        return self.config.frame.viewpoints(self.tensor(kept).reshape(-1, 7), camera)

    def warn_if_unfamiliar(self, poses: Array, viewpoints: Viewpoints) -> bool:
        """Gives whether these cameras differ from those of the training data."""
        camera, known, differences = viewpoints.camera, self.config.camera_range, []
        if abs(camera.fovy_degrees / self.camera(None).fovy_degrees - 1) > _FOVY_TOLERANCE:
            differences.append("field of view")
        if known:
            if not viewpoints.positions.is_cpu:  # worked out again, so that the host need not wait for the device
                on_host = torch.tensor(as_poses(_on_host(poses), (len(poses),)))
                viewpoints = self.config.frame.viewpoints(on_host, camera)
            differences += known.differences(viewpoints)
        if differences:
            warnings.warn(
                f"These cameras differ from the model's training data in {' and '.join(differences)}, so its slots "
                "may be poor. Check the poses' units and axes, or fine-tune it with pretrain --init.",
                stacklevel=4,
            )
        return bool(differences)

    def _depths(self, depths: Array, shape: torch.Size) -> Tensor:
        """Sensors mark a missing depth with zero, NaN or infinity. All become zero."""
        if tuple(depths.shape) not in (shape, (*shape, 1)):
            raise OrsaError(f"depths must have the images' shape, {tuple(shape)}, not {tuple(depths.shape)}.")
        depths = self.tensor(depths.float() if isinstance(depths, Tensor) else depths.astype("float32"))
        return depths.reshape(shape).nan_to_num(0, 0, 0).clamp(min=0) / self.config.frame.scale


def _on_host(values: Array) -> NDArray[Any]:
    return values.detach().float().cpu().numpy() if isinstance(values, Tensor) else values
