"""The task of OrsaRoom-Match-v0."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from orsa_gym.room.room_physics import RoomPhysics
from orsa_gym.room.routes import plan_route
from orsa_gym.room.scene import COLORS, SHAPES, Rectangle, Scene, Solid, scatter
from orsa_gym.room.tasks import LEFT, State, Task

_HALF_SIZE = 0.42
_Part = tuple[str, tuple[float, float, float], tuple[float, float, float]]

# Each form's footprint, and its two parts: shape, half sizes, and centre over the middle of the footprint.
# The two show in about the same shares in every form, or the mean of their colours would tell the form.
_FORMS: dict[str, tuple[str, _Part, _Part]] = {
    "table": ("cube", ("cube", (0.42, 0.42, 0.05), (0, 0, 0.85)), ("cube", (0.26, 0.26, 0.4), (0, 0, 0.4))),
    "chair": ("cube", ("cube", (0.42, 0.42, 0.16), (0, 0, 0.16)), ("cube", (0.1, 0.42, 0.35), (0.32, 0, 0.67))),
    "snowman": ("sphere", ("sphere", (0.38,) * 3, (0, 0, 0.38)), ("sphere", (0.33,) * 3, (0, 0, 1.0))),
    "dome": ("sphere", ("sphere", (0.3,) * 3, (0, 0, 0.18)), ("cylinder", (0.42, 0.42, 0.08), (0, 0, 0.08))),
    "bottle": (
        "cylinder",
        ("cylinder", (0.42, 0.42, 0.11), (0, 0, 0.11)),
        ("cylinder", (0.19, 0.19, 0.5), (0, 0, 0.72)),
    ),
    "cross": ("cylinder", ("cylinder", (0.19, 0.19, 0.6), (0, 0, 0.6)), ("cube", (0.42, 0.2, 0.12), (0, 0, 0.6))),
}

_ROOM, _WALL = Rectangle(-3.5, -3.5, 3.5, 3.5), Rectangle(-3.7, -3.5, -3.5, 3.5)
_SAMPLE_PLACE = (-7.5, 0.0)
_FORMS_A_SCENE, _WALL_GAP, _SPACING = 3, 0.9, 1.65  # the last two in metres, of the objects' centres
_SHOWN_FRAMES, _SHOWN_FROM, _SHOWN_TURN = 4, 2.0, math.radians(10)  # metres, and the way round it between frames


class MatchSample(Task):
    """See the last object alone in the next room, and then touch its twin.

    The others are cells of a grid of colourings and forms. Any may be the twin, so the room alone gives no hint.
    """

    fewest_objects, extra_objects, has_goal = 6, 1, False
    bounds, most_walls, most_parts = _ROOM._replace(west=-10.7), 1, 2

    def arrange(self, scene: Scene, rng: np.random.Generator) -> Scene:
        count = len(scene.shapes)
        colorings = math.ceil(count / _FORMS_A_SCENE)
        # Taken along the grid's diagonals, any six or more cells leave no colouring and no form alone.
        cells = rng.permutation(count)
        rows, columns = cells % colorings, (cells + cells // math.lcm(colorings, _FORMS_A_SCENE)) % _FORMS_A_SCENE
        twin = rng.integers(count)
        with_sample = [*range(count), twin]
        colors = rng.permutation(len(COLORS)).reshape(-1, 2)[rows[with_sample]]
        forms = [list(_FORMS.values())[index] for index in rng.permutation(len(_FORMS))[columns[with_sample]]]
        places = [*scatter(rng, [_ROOM.grown(-_WALL_GAP)] * count, _SPACING), _SAMPLE_PLACE]
        return replace(
            scene.restyled(colors[:, 0], [SHAPES.index(footprint) for footprint, *_ in forms]),
            positions=np.array([(x, y, _HALF_SIZE) for x, y in places]),
            half_sizes=np.full(count + 1, _HALF_SIZE),
            yaws=math.tau * rng.random(count + 1),
            parts=tuple(_solids(parts, pair) for (_, *parts), pair in zip(forms, colors.tolist(), strict=True)),
            walls=(_WALL,),
            starts=(_ROOM,),
            lamp_position=(_WALL.centre[0], *scene.lamp_position[1:]),  # so that it lights both rooms alike
        )

    def choose_target(self, scene: Scene, rng: np.random.Generator) -> int:
        return scene.parts.index(scene.parts[-1])

    def cue(self, scene: Scene, target: int) -> tuple[int | None, int | None]:
        return None, None

    def begin(self, physics: RoomPhysics, rng: np.random.Generator) -> None:
        physics.notes.update(start=physics.stance.tolist(), side=math.tau * rng.random(), frames_left=_SHOWN_FRAMES)
        self._show_sample(physics)

    def after_step(self, physics: RoomPhysics, touched: NDArray[np.bool_]) -> float:
        if physics.notes["frames_left"]:
            physics.notes["frames_left"] -= 1
            if physics.notes["frames_left"]:
                self._show_sample(physics)
            else:
                physics.place_agent(*physics.notes["start"])
        return 0.0

    def distance(self, state: State) -> NDArray[np.float64]:
        """Nothing is gained while the sample is shown."""
        return super().distance(state) * [not physics.notes["frames_left"] for physics in state.physics]

    def observation_spaces(self) -> dict[str, spaces.Box]:
        return {"showing": spaces.Box(0, 1, (1,), np.float32)}

    def observe(self, physics: RoomPhysics) -> dict[str, Any]:
        return {"showing": [physics.notes["frames_left"] > 0]}

    def solve(self, physics: RoomPhysics) -> list[int]:
        return [LEFT] if physics.notes["frames_left"] else plan_route(physics.scene, physics.target, physics.stance)

    def _show_sample(self, physics: RoomPhysics) -> None:
        heading, (x, y) = physics.notes["side"] + _SHOWN_TURN * physics.notes["frames_left"], _SAMPLE_PLACE
        physics.place_agent(x - _SHOWN_FROM * math.cos(heading), y - _SHOWN_FROM * math.sin(heading), heading)


def _solids(parts: list[_Part], colors: list[int]) -> tuple[Solid, ...]:
    pairs = zip(parts, colors, strict=True)
    return tuple(Solid(shape, size, (x, y, z - _HALF_SIZE), color) for (shape, size, (x, y, z)), color in pairs)
