"""Gives the manual the repository's own layout, so that a relative link works in both."""

from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files

_ROOT = Path(__file__).parents[1]
_PAGES = ("README.md", "CHANGELOG.md", "CONTRIBUTING.md", "docs/**/*.*", "assets/models/*/README.md")
_LINKED = (
    "LICENSE",
    "CITATION.cff",
    "assets/*.gif",
    "assets/models/*/*.png",
    "agents/*.py",
    "examples/*.*",
    "orsa_gym/**/*.py",
)


def on_files(files: Files, config: MkDocsConfig) -> Files:
    theme = [file for file in files if file.src_dir != config.docs_dir]
    paths = sorted(str(path.relative_to(_ROOT)) for pattern in _PAGES + _LINKED for path in _ROOT.glob(pattern))
    return Files(theme + [File(path, str(_ROOT), config.site_dir, config.use_directory_urls) for path in paths])
