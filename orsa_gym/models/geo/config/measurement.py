"""The three measurements: a network's guess from two crops, the outline, and the room's light."""

from dataclasses import dataclass

from orsa_gym.models.geo.config.tracks import Numbers, Pair, Triple


@dataclass(frozen=True)
class GlimpseConfig:
    least_visibility: float = 0.3  # tokens: a track that shows less is not measured
    near_plane: float = 0.05  # a nearer point is projected as if it were at this depth
    least_distance: float = 0.1  # from the camera to a track
    border_ramp: Pair = (63 / 64, 65 / 64)  # where the image ends, in half images from its middle
    crop_radius: float = 2.2  # radii
    crop_foot_shift: float = 0.5  # radii: of the floor's crop towards the camera, since an object hides what is behind
    likeness_tolerance: float = 0.1  # between the chromaticities of a pixel and a track
    crop_gains: Pair = (2.0, 6.0)  # on a crop's channels of likeness and of shading
    # On the network's other inputs: log distance, elevation, height, the way to the lamp (2), ambient light, the
    # level direction of sight (2) and the place (2).
    context_gains: Numbers = (1.0, 3.0, 4.0, 3.0, 3.0, 3.0, 1.0, 1.0, 0.5, 0.5)
    longest_shift: float = 2.0  # radii: of a guess from its track, along each level axis
    lift_gain: float = 0.03  # on the guessed gap between a solid and the floor
    shape_gain: float = 0.3  # radii: on the guessed departure from the typical shape
    stoutness_gain: float = 0.3  # a further factor on the difference of girth and height
    form_gain: float = 2.0  # and one on roundness and squareness
    log_brightening_limit: float = 2.0  # between the colour seen and the guessed albedo
    tint_gain: float = 0.1  # on the network's correction of that albedo
    # Of a guess's sideways place, distance, gap to the floor, size, stoutness and form (3), in radii.
    guess_std: Numbers = (0.3, 0.4, 0.05, 0.3, 0.15, 0.4, 0.4, 0.4)
    guess_half: float = 0.1  # tokens: gates the guess's precision
    # Scale the inputs of the network that weighs a guess: the log normalised innovation, the change of chromaticity,
    # the log variances of x and of the girth, log visibility, evidence and log distance.
    confidence_gains: Numbers = (0.5, 3.0, 0.25, 0.25, 0.5, 1.0, 1.0)
    confidence_offsets: Numbers = (0.0, 0.0, 1.0, 1.0, 0.0, 0.0, 0.0)
    confidence_limit: float = 4.0  # on that network's log factors
    confidence_gain: float = 0.5  # on its outputs, before they are held within the limit


@dataclass(frozen=True)
class OutlineConfig:
    spoke_range: Pair = (0.45, 1.95)  # where an edge is sought, in the solid's own sizes
    spoke_border_margin: float = 0.01  # the image ends this much earlier for a spoke, in half images
    edge_color_gain: float = 5.0  # on a sample's distance from the line of the track's colour
    edge_brightness_limit: float = 2.0  # on how much brighter than that colour it counts
    edge_least_drop: float = 2e-3  # added to the fall of likeness at a sample, which is the prior for an edge there
    edge_hidden_ramp: Pair = (0.5, 0.0)  # of the attention that nearer tracks have won there, for an edge to count
    edge_logit_gain: float = 3.0  # on the network's logits for where the edge is, and whether there is one
    edge_shift_gain: float = 0.1  # on its shift of the edge, in sizes
    edge_scatter_tolerance: float = 0.02  # the variance of an edge's place, in sizes squared, that halves its precision
    edge_pixel_std: float = 0.3  # of an edge, in pixels
    edge_size_std: float = 0.03  # a further one, in sizes
    greatest_tilt: float = 0.9  # radians: between a spoke and the planes that may touch the solid
    touch_softness: float = 0.025  # radii: of the minimum over those planes
    face_sharpness: float = 8.0  # of the soft sign with which the yaw's Jacobian passes from one face to the next
    outline_tolerances: Pair = (0.4, 0.15)  # radii: each iteration discounts the edges that miss by more


@dataclass(frozen=True)
class LightConfig:
    light_tolerances: Triple = (1.0, 0.12, 0.025)  # each iteration discounts the log brightnesses that miss by more
    light_std_share: float = 0.5  # a pixel's standard deviation, as a share of that tolerance
    light_trust_offset: float = -1.0  # added to the learned log factors on the last iteration's precisions
    tint_tolerance_margin: float = 0.05  # what the tolerance of a pixel's log tint adds to that of its brightness
    pixel_floor: float = 1e-3  # added to a channel before its log is taken
    clipped_ramp: Pair = (0.99, 1.0)  # of a pixel's brightest channel, to count as white
    overexposed_ramp: Pair = (0.0, -0.01)  # of a white pixel's innovation, to be ignored: it may be as bright as that
    lamp_softening: float = 0.1  # added to the squared distance to the lamp
    shadow_ramp: Pair = (-0.35, -0.4)  # of the floor's innovation, to count as shadow
    darkest_floor: float = 2.0  # the most by which a whole floor can be darker than rendered, in log brightness
    wide_floor_ramp: Pair = (0.0, 0.3)  # of the floor's share of the view, for it to be judged as a whole
    wrong_light_ramp: Pair = (0.075, 0.225)  # of an innovation's size, for its pixel to count as wrong
    usually_wrong: float = 0.1  # the share of wrong pixels past which the light is taken to have changed
    wrong_light_prior_precision: float = 20.0  # of imagined right pixels, so that a few wrong ones are no large share
    light_change_variance: float = 0.1  # the process noise, for each squared share beyond the usual
