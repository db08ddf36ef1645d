"""The renderer, whose box also predicts the light's measurements, and the loss."""

from dataclasses import dataclass

from orsa_gym.models.geo.config.tracks import Pair, Triple


@dataclass(frozen=True)
class RendererConfig:
    wall_distance: float = 3.0  # from the origin, before training
    wall_edge_sharpness: float = 100.0  # of the blend between two faces of the box, in log distance
    box_range: Pair = (0.05, 30.0)  # the nearest that a face can be, and the farthest that a ray goes
    least_approach: float = 1e-3  # a ray that nears a face more slowly is taken to near it at this rate
    log_light_offsets: Triple = (-1.0, -1.0, -0.7)  # log brightness of floor, walls and ambient light, at a light of 0
    lamp_height: float = 5.0  # at a light of 0
    log_light_gain: float = 2.0  # from the light's numbers, in -1..1, to those log brightnesses
    lamp_gain: float = 4.0  # and to the lamp's position
    terminator_sharpness: float = 30.0  # of the softplus in Lambert's law
    white_slope: float = 0.02  # past white, so that a gradient leads back
    slab_bulge: float = 0.022  # by which flat faces around a ball would make it look larger
    least_half_width: float = 0.02  # of a slab
    corner_radius: float = 0.025  # radii: over which the shading of an edge is rounded
    corner_roundness_gain: float = 0.12  # what the solid's roundness adds to it
    slight_squareness: float = 0.3  # radii: a less square solid follows its gradient by its widths and not its yaw
    softness_range: Pair = (0.03, 0.5)  # radii: of an outline's blur
    log_blur_offset: float = -0.7  # added to the learned log of blur over standard deviation
    cull_radius: float = 2.6  # radii: a ray that passes further from a centre is never tested,
    cull_margins: Pair = (1.05, 5.0)  # nor one beyond so many half widths plus so many softnesses,
    cull_presence: float = 1e-3  # nor any against a solid that is less present
    depth_order_sharpness: float = 9.0  # of the sigmoid by which a nearer centre hides a further one
    greatest_opacity: float = 0.999  # of a solid, as it hides others
    texture_gains: Triple = (1.0, 1.0, 0.6)  # from coarse to fine: fine layers meet few rays, and so learn more slowly
    wall_height: float = 2.0  # before training
    wall_top_blur: float = 0.2  # likewise
    least_rise: float = 0.02  # a ray that rises more slowly meets the ceiling as this one does
    sky_gain: float = 5.0  # on the learned log colour of the sky
    marking_frequency: float = 3.0  # of the positional encoding on a solid's surface, in radians a size


@dataclass(frozen=True)
class LossConfig:
    rays_per_view: int = 160  # half anywhere, and half near edges
    charbonnier_knee: float = 0.1  # the colour error at which the loss turns from squared to linear
    sparsity_weight: float = 5e-4  # on the square root of each mask's area
    sparsity_floor: float = 1e-3  # added to that area
    attention_weight: float = 2e-3  # on the attention's cross-entropy against the rendered masks
    unexplained_error: float = 0.1  # the colour error that halves a pixel's part in it
    point_weight: float = 5e-3  # on the distance from a token's point to its track
    point_softening: float = 0.01  # added to that distance's square
    guess_weight: float = 1e-3  # on the Huber error of the glimpse's guess against the fitted solid
    guess_knee: float = 0.02  # of that error
