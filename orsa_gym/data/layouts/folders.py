"""A folder of pictures for each scene. Masks, depth maps and the like are told from photos by their names."""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from orsa_gym.data.layouts import files, pictures
from orsa_gym.data.layouts.base import Options, Scene
from orsa_gym.data.layouts.views import View, ViewsLayout

_WORDS = {
    "picture": "image img rgb rgba color colour photo",
    "mask": "mask seg segmentation segment label instance",
    "depth": "depth depthmap",
    "alpha": "alpha matte",
    "other": "normal flow disparity disp albedo semantic coordinates",
}
_ROLES = {word + plural: role for role, words in _WORDS.items() for word in words.split() for plural in ("", "s")}
_SUFFIXES = {"mask": pictures.MAPS, "depth": pictures.MAPS, "alpha": pictures.PICTURES}
_LITTER = re.compile(r"(readme|licen[cs]e|notes)(\..*)?|thumbs\.db|desktop\.ini", re.IGNORECASE)
_MOST_LEVELS = 3  # as in SCENE/masks/0.png and masks/SCENE/0.png


class _Name(NamedTuple):
    """`a/masks/0.png`, `masks/a/0.png` and `a/0_mask.png` all name the mask of view ("0",) in scene ("a",)."""

    scene: tuple[str, ...]
    view: tuple[str, ...]
    role: str


class Folders(ViewsLayout):
    upright = True

    def __init__(self, source: Path, options: Options) -> None:
        super().__init__(source, options)
        paths = list(_walk(source, _MOST_LEVELS))
        scenes = self.scenes_of(self._views(paths))
        self.places, self._scenes = [place for place, _ in scenes], [views for _, views in scenes]
        views = [view for views in self._scenes for view in views]
        self.survey(views)
        used = {path for view in views for path in self.files_of(view)}
        unused = [path for path in paths if path not in used and not _LITTER.fullmatch(path.name)]
        self.notes.left_out("since they belong to no view of a scene", (path.relative_to(source) for path in unused))

    @staticmethod
    def recognises(source: Path) -> bool:
        return source.is_dir() and any(map(pictures.is_picture, _walk(source, _MOST_LEVELS)))

    def read(self, index: int) -> Scene:
        return self.scene(self._scenes[index], {})

    def scenes_of(self, folders: dict[Path, list[View]]) -> list[tuple[Path, list[View]]]:
        """Each scene's place and views. Pictures beside the scenes' folders, or in a folder within one, are in none."""
        has_scenes = any(folder.parent == self.source != folder for folder in folders)
        places = folders.keys() - {self.source} if has_scenes else folders.keys()
        return [
            (folder, views)
            for folder, views in folders.items()
            if folder in places and not places & set(folder.parents)
        ]

    def files_of(self, view: View) -> list[Path | None]:
        return [view.picture, view.mask, view.depth, view.alpha]

    def _views(self, paths: list[Path]) -> dict[Path, list[View]]:
        names = {path: _parse(path, self.source) for path in paths}
        shown = list(filter(pictures.is_picture, paths))
        photos = [path for path in shown if names[path].role == "picture"]
        folders = defaultdict(list)
        if shown and not photos:
            self.notes.add("The pictures were read as photos, though all are named like masks or other maps.")
            for path in shown:
                folders[path.parent].append(View(path))
        beside: dict[_Name, Path] = {}
        for path in sorted(paths, key=lambda path: path.suffix.lower() in pictures.PICTURES):  # exact arrays first
            if path.suffix.lower() in _SUFFIXES.get(names[path].role, ()):
                beside.setdefault(names[path], path)
        for path in photos:
            mask, depth, alpha = (beside.get(names[path]._replace(role=role)) for role in _SUFFIXES)
            folders[path.parent].append(View(path, mask, depth, alpha))
        return folders


def _walk(folder: Path, levels: int) -> Iterator[Path]:
    """Files in natural order. A folder that is too deep to enter is given as it is."""
    for path in files.in_order(folder.iterdir()):
        yield from _walk(path, levels - 1) if path.is_dir() and levels > 1 else [path]


def _parse(path: Path, source: Path) -> _Name:
    scene: list[str] = []
    roles: list[str | None] = []
    for folder in path.relative_to(source).parent.parts:
        words = _words(folder)
        if re.fullmatch(r"images_[248]", folder) and source.joinpath(*scene, "images").is_dir():
            roles.append("other")  # the smaller copies that LLFF and nerfstudio keep
        elif set(words) <= _ROLES.keys() | {"gt", "map", "maps"} and set(words) & _ROLES.keys():
            roles += map(_ROLES.get, words)
        else:
            scene.append(folder)
    words = [word for word in _words(path.stem) if f".{word}" not in pictures.PICTURES]  # as in COLMAP's 0.jpg.png
    roles += map(_ROLES.get, words)
    role = next((role for role in ("other", "mask", "depth", "alpha") if role in roles), "picture")
    view = tuple(word.lstrip("0") for word in words if word not in _ROLES)
    return _Name(tuple(scene), view, role)


def _words(name: str) -> list[str]:
    return re.findall(r"\d+|[^\W\d_]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name).lower())
