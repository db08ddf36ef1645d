"""A folder of pictures for each scene, with no poses."""

from pathlib import Path

from orsa_gym.data.layouts import files
from orsa_gym.data.layouts.base import Layout, Options, Scene


class Folders(Layout):
    def __init__(self, source: Path, options: Options) -> None:
        super().__init__(source, options)
        self.places = [folder for folder in files.in_order(source.glob("*/")) if _pictures(folder)] or [source]
        if self.places != [source] and (loose := _pictures(source)):
            self.notes.add(f"{len(loose)} pictures were left out, since they are in no scene's folder.")

    @staticmethod
    def recognises(source: Path) -> bool:
        return source.is_dir() and any(map(_pictures, [source, *files.in_order(source.glob("*/"))]))

    def read(self, index: int) -> Scene:
        return Scene(files.read_pictures(_pictures(self.places[index]), self.options.height, upright=True))


def _pictures(folder: Path) -> list[Path]:
    return list(filter(files.is_picture, files.in_order(folder.iterdir())))
