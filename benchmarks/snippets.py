"""Do the commands and snippets of the README and the docs run? They share one copy of the checkout, as a reader's do.

It needs Debian's xvfb, and a MUJOCO_GL that works.
"""

import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import tyro

_ROOT = Path(__file__).parents[1]
_PAGES = ("README.md", "assets/models/*/README.md", "docs/*.md")
_BLOCK = re.compile(r"(?:`([\w.]+)`:\s+)?```(sh|python|toml)\n(.*?)```", re.DOTALL)  # "`NAME`:" before it makes a file
_LEFT_OUT = ("make ", "FIRST_MACHINE", "slurm", "dinov2")  # .ci/run has the first; the rest need more than this machine
_SHORTER = {
    r"--minutes \d+": "--minutes 0.05",
    r"--steps \d+": "--steps 4",
    r"--episodes \d+": "--episodes 12",
    r"(orsa-gym train .*)": r"\1 --steps 1024",
    r"(--preset lorm-small)": r"\1 --steps 4",
    r"(orsa-gym reproduce --protocols)": r"orsa-gym reproduce --scenes 4 --protocols",
    r"(benchmarks.training seeds)": r"\1 --minutes 0.02",
    r"(orsa-gym benchmark (?:.*\\\n)*.*)": r"\1 --steps 4 --episodes 2 --seeds 1",
    r"learn\([\d_]+\)": "learn(1024)",
}


def main(short: bool = False, only: str = "") -> None:
    """Run every fenced block, page by page.

    Args:
        short: Cut the budgets, from hours in all to minutes.
        only: A regular expression for the pages.
    """
    failures = 0
    with tempfile.TemporaryDirectory() as scratch:
        copy = shutil.copytree(_ROOT, Path(scratch, "copy"), ignore=_ignored)
        pages = [page for pattern in _PAGES for page in sorted(copy.glob(pattern)) if re.search(only, str(page))]
        for page in pages:
            for name, language, code in _BLOCK.findall(page.read_text()):
                if name:
                    (copy / name).write_text(code)
                elif language != "toml" and not any(words in code for words in _LEFT_OUT):
                    print(f"{page.relative_to(copy)}: {code.splitlines()[0]}", flush=True)
                    failures += not _runs(language, _shortened(code) if short else code, copy)
    if failures:
        raise SystemExit(f"{failures} failed.")


def _ignored(folder: str, names: list[str]) -> list[str]:
    return [name for name in names if Path(folder) == _ROOT and name.startswith((".", "data", "runs"))]


def _shortened(code: str) -> str:
    for pattern, shorter in _SHORTER.items():
        code = re.sub(pattern, shorter, code)
    return code


def _runs(language: str, code: str, folder: Path) -> bool:
    script = code if language == "sh" else f"xvfb-run -a python -c {shlex.quote(code)}"
    began, script = time.monotonic(), f"PATH={shlex.quote(str(Path(sys.executable).parent))}:$PATH\n{script}"
    done = subprocess.run(["bash", "-ec", script], cwd=folder, capture_output=True, text=True)
    print(f"  FAILED\n{done.stderr}" if done.returncode else f"  ran in {time.monotonic() - began:.0f} s", flush=True)
    return not done.returncode


if __name__ == "__main__":
    tyro.cli(main)
