"""uORF's layout: NAME.png, its pose in NAME_RT.txt, and perhaps NAME_mask.png and NAME_depth.npy."""

import re
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from orsa_gym._files import reading
from orsa_gym.camera import as_poses
from orsa_gym.data.layouts import files
from orsa_gym.data.layouts.base import Lens, Scene
from orsa_gym.data.layouts.folders import Folders
from orsa_gym.data.layouts.views import View

_LENS = Lens(350 / 320, 350 / 240)  # what uORF's code takes for pictures of any shape
_SCENE = re.compile(r"(?<![a-z])sc(\d+)")


class Uorf(Folders):
    """One folder may hold many scenes, told apart by the `sc0012` in their names."""

    axes = "opencv"
    has_lenses = True
    upright = False

    @staticmethod
    def recognises(source: Path) -> bool:
        return any(files.in_order(source.glob(f"{below}*_RT.txt")) for below in ("", "*/", "*/*/"))

    def read(self, index: int) -> Scene:
        views, poses = self._scenes[index], []
        for path in map(_pose_file, views):
            with reading(path):
                poses.append(as_poses(files.read_matrix(path), ()))
        if self.options.fovy is None:
            self.notes.add(
                "The source states no lens, so uORF's own was taken (37.8° by 49.1°): give fovy for another."
            )
            views = [replace(view, lens=lambda width, height: _LENS) for view in views]
        return self.scene(views, {"poses": poses})

    def scenes_of(self, folders: dict[Path, list[View]]) -> list[tuple[Path, list[View]]]:
        scenes = defaultdict(list)
        for folder, views in folders.items():
            for view in views:
                if _pose_file(view).is_file():
                    scenes[folder, tuple(_SCENE.findall(view.picture.stem)[:1])].append(view)
        return [(views[0].picture, views) for views in scenes.values()]

    def files_of(self, view: View) -> list[Path | None]:
        azimuth = view.picture.with_name(f"{view.picture.stem}_azi_rot.txt")  # it follows from the pose
        return [*super().files_of(view), _pose_file(view), azimuth]


def _pose_file(view: View) -> Path:
    return view.picture.with_name(f"{view.picture.stem}_RT.txt")
