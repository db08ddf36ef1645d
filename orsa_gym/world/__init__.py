"""Scenes as data, a ray caster for them, and a sampler of random worlds with exact labels."""

from orsa_gym.world.clips import Clip, sample_clip
from orsa_gym.world.raycaster import RayCaster, Views
from orsa_gym.world.scene import Light, Material, Part, Scene, Shape, convex_hull
from orsa_gym.world.texture import Texture

__all__ = [
    "Clip",
    "Light",
    "Material",
    "Part",
    "RayCaster",
    "Scene",
    "Shape",
    "Texture",
    "Views",
    "convex_hull",
    "sample_clip",
]
