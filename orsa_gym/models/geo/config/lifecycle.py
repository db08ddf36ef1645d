"""How tracks begin, end, and keep their identity."""

from dataclasses import dataclass

from orsa_gym.models.geo.config.tracks import Numbers, Pair


@dataclass(frozen=True)
class BirthConfig:
    claim_radius: float = 3.2  # radii: a new track claims the tokens whose points are this near,
    claim_chromaticity: float = 0.16  # and whose chromaticities are this near
    claim_gate_gain: float = 0.5  # an older track uses its gate for the place, with the squared distance times this
    claim_strength: float = 2.0  # the power of a token's distance from a claim, in its prior for starting a track
    closest_claim: float = 1e-3  # the least such distance
    birth_rank_gain: float = 0.01  # on a token's logit, to rank those whose probability has rounded to 1
    birth_brightness: float = 1.5  # the sum of a new track's channels


@dataclass(frozen=True)
class AbsenceConfig:
    # Points well within any solid, in its half height, rightwards and upwards as seen. The centre comes first.
    probes: tuple[Pair, ...] = ((0.0, 0.0), (0.55, -0.2), (-0.55, -0.2), (0.35, 0.5), (-0.35, 0.5), (0.0, -0.6))
    bare_unlike_ramp: Pair = (0.08, 0.16)  # a probe finds bare room if its chromaticity is this far from the track's,
    bare_grey_ramp: Pair = (0.08, 0.04)  # and this near to grey,
    bare_border_ramp: Pair = (1.0, 29 / 30)  # and it is this near the image's middle, in half images,
    bare_hidden_ramp: Pair = (1 / 3, 0.0)  # and nearer tracks have won this little attention there
    exposed_probes_ramp: Pair = (0.5, 1.5)  # of the number of such probes, to end a track that is sure of its place
    sure_log_variance: float = -6.4  # horizontal, below which a track is sure: a standard deviation of 0.04
    sure_sharpness: float = 2.0  # of that threshold
    sure_evidence_ramp: Pair = (0.4, 0.6)  # of the evidence that it needs too
    missed_unlike_ramp: Pair = (0.04, 0.12)  # any track is missed if its likest probe is this far from its chromaticity
    missed_grey_ramp: Pair = (0.12, 0.04)  # or it is itself this near to grey, which floors and walls are too,
    vacant_ramp: Pair = (0.25, 0.0)  # and it and nearer tracks have won this little attention at its centre
    missed_vacancy_ramp: Pair = (0.0, 0.5)  # of the product of those two
    missed_margin_ramp: Pair = (0.0, 0.04)  # of how far its centre lies within the image, in half images
    margin_limit: float = 0.3  # the most of that margin which the network is told
    # Scale the inputs of the network that judges a miss: vacancy, unlikeness, margin, log horizontal variance, log
    # visibility, the camera's z and evidence.
    absence_gains: Numbers = (1.0, 1.0, 5.0, 0.25, 1.0, 1 / 3, 1.0)
    absence_offsets: Numbers = (0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0)
    gone_network_gain: float = 4.0  # the logit that a missed object is gone: on the network's output,
    gone_variance_gain: float = 0.5  # on minus the log horizontal variance,
    gone_bias: float = -1.0  # and its constant


@dataclass(frozen=True)
class IdentityConfig:
    alike_chromaticity: float = 0.1  # two tracks within this of each other look alike
    merge_alike_distance: float = 2.1  # radii: of two such tracks that are nearer, the one with less evidence is freed
    merge_unlike_distance: float = 1.2  # radii: the same for two that do not look alike
    settled_evidence: float = 0.1  # a lost track with more takes over from a present one that looks the same,
    alike_shape: float = 1.0  # with girth, height and roundness within these radii
