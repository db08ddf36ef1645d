"""What a track is before any view, and how a view updates it."""

from dataclasses import dataclass

Pair = tuple[float, float]
Triple = tuple[float, float, float]
Numbers = tuple[float, ...]  # as many as the default has


@dataclass(frozen=True)
class TrackConfig:
    typical_radius: float = 0.29  # of an object
    typical_shape: Numbers = (1.05, 1.0, 0.3, 0.0, 0.0)  # of a free track, in radii
    prior_std: Numbers = (2.0, 2.0, 1.5, 0.7, 0.7, 1.0, 1.0, 1.0)  # of its position and shape, in radii
    prior_grey: float = 0.5  # its colour
    prior_light_std_offset: float = -1.0  # added to the learned logit of the light's first standard deviation
    position_limit: float = 16.0  # on each coordinate
    least_size: float = 0.05  # a smaller solid is measured as if it had this size
    least_variance: float = 1e-7  # added at each update, so that rounding cannot make a covariance indefinite
    presence_gain: float = 8.0  # from objectness to the logit of presence
    presence_bias: float = 2.0  # that logit at an objectness of 0
    presence_evidence_ramp: Pair = (0.0, 0.04)  # presence is multiplied by this ramp of the evidence
    presence_threshold: float = 0.5  # a track at or below it is free
    dark_level: float = 0.02  # added to a brightness before dividing by it
    trait_gain: float = 2.0  # spreads chromaticity and form over -1..1
    learned_scalar_gain: float = 3.0  # multiplies lone parameters, such as the floor's height, so that they learn fast
    black_level: float = 0.02  # a frame with no brighter channel is skipped
    repeat_pixel_tolerance: float = 0.02  # so is one whose thumbnail is within this of the last frame's,
    repeat_pose_tolerance: float = 0.005  # if its viewpoint's numbers are within this too


@dataclass(frozen=True)
class UpdateConfig:
    seen_half: float = 1.0  # tokens: gates every update by how much of the track is visible
    moved_std: Numbers = (2.0, 2.0, 0.0, 0.0, 0.0, 0.0, 1.0, 1.0)  # of a solid that has surely been moved, in radii
    moved_gain: float = 2.0  # from the log of the normalised innovation to the logit of having been moved
    moved_bias: float = -10.0  # that logit at a normalised innovation of 1
    moved_variance_floor: float = 0.003  # added to the horizontal variance that normalises the innovation
    moved_innovation_floor: float = 0.1  # added to the normalised innovation before its log is taken
    look_inertia: float = 30.0  # tokens: what the colour and objectness of a track with full evidence weigh
    refiner_shape_gain: float = 8.0  # on the shape, among the transformer's inputs
    refiner_log_std_offset: float = 3.0  # centres the log standard deviations there
    refiner_solid_limit: float = 2.0  # the most that it moves a solid, in standard deviations
    refiner_limit: float = 0.1  # the most that it changes any other number
