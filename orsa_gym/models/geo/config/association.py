"""From pixels to tokens, and from tokens to tracks."""

from dataclasses import dataclass

from orsa_gym.models.geo.config.tracks import Pair, Triple


@dataclass(frozen=True)
class EncoderConfig:
    pixel_gain: float = 4.0  # gives a convolution's input about unit spread
    ground_range: Pair = (0.1, 7.0)  # the distance at which a ray meets the ground is held within it
    least_descent: float = 1e-3  # a ray that falls more slowly meets the ground as this one does
    point_share: float = 0.7  # of that distance: what a ray meets usually stands on the ground, and so is nearer
    point_gain: float = 0.3  # on the network's corrections of that point
    background_gain: float = 3.0  # on its logit for the background
    grey_vividness: float = 1e-5  # what a grey pixel weighs in its token's colour


@dataclass(frozen=True)
class AssociationConfig:
    place_tolerance: float = 2.2  # between a track and a token's point, in radii
    chromaticity_tolerance: float = 0.07  # between their chromaticities
    gate_sizes: float = 1.3  # a ray may hit a solid if it passes within so many of its sizes,
    gate_stds: float = 2.0  # plus so many standard deviations of its place,
    gate_widening_limit: float = 1.6  # which add no more than these radii
    gate_least_size: float = 0.1  # a smaller solid has the gate of this size
    cost_gains: Triple = (1.0, 0.6, 1.0)  # of place, chromaticity and gate
    least_strictness: float = 0.5  # the least learned factor on each of those costs
    strictness_bias: float = 1.0  # added to the network's output for that factor
    query_gain: float = 3.0  # on a track's numbers, as the input of its query
    feature_match_gain: float = 0.6  # on the product of a query and a token's features
    summary_gains: Pair = (0.5, 2.0)  # on the log of the attention's mass and on the evidence, as inputs of the GRU
    stray_mass: float = 0.2  # tokens: less attention writes nothing, or it would add up over thousands of views
    evidence_half: float = 20.0  # tokens: a view that shows so many halves what the evidence lacks of 1
    color_focus: float = 4.0  # the power of the attention with which a track's colour in a view is pooled
    occlusion_ramp: Pair = (0.0, 0.1)  # of how much nearer one track is than another, to hide it
