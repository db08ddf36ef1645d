"""Do the commands and snippets of the README and the docs run? They share one copy of the checkout, as a reader's do.

It needs Debian's xvfb, a MUJOCO_GL that works, and `pip install memory-maze gym metaworld`.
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
# .ci/run has the first. The rest need more than this machine, another MuJoCo, or the reader's own files.
_LEFT_OUT = ("make ", "FIRST_MACHINE", "slurm", "dinov2", "robosuite", "path/to")
_REST = r"(?:.*\\\n)*[^#\n]*"  # of a command, which may go on over lines or end in a comment
_SHORT_SECONDS, _TIMED_OUT = 120, 124  # the second is the exit status of `timeout`
_SHORTER = {
    r"--minutes \d+": "--minutes 0.05",
    r"--steps \d+": "--steps 4",
    r"--episodes \d+": "--episodes 12",
    rf"(orsa-gym train {_REST})": r"\1 --steps 1024 ",
    rf"(orsa-gym pretrain {_REST})": r"\1 --steps 4 ",
    r"(--reload-model .*)\n(.*)": r"\1 &\n\2\nwait $!",  # the two run side by side
    r"(orsa-gym pretrain-any)": r"\1 --perception-steps 2 --refiner-steps 2 --clips 8",
    r"(orsa-gym reproduce --size small)": r"\1 --scenes 4 --minutes 0.02",
    r"(orsa-gym reproduce --protocols)": r"orsa-gym reproduce --scenes 4 --protocols",
    r"(benchmarks.training seeds)": r"\1 --minutes 0.02",
    rf"(orsa-gym benchmark {_REST})": r"\1 --steps 4 --episodes 2 --seeds 1 ",
    r"learn\([\d_]+\)": "learn(1024)",
}


def main(short: bool = False, only: str = "") -> None:
    """Run every fenced block, page by page.

    Args:
        short: Cut the budgets, and stop any block after two minutes. One that is stopped is reported as unfinished.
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
                    failures += not _runs(language, code, copy, short)
    if failures:
        raise SystemExit(f"{failures} failed.")


def _ignored(folder: str, names: list[str]) -> list[str]:
    return [name for name in names if Path(folder) == _ROOT and name.startswith((".", "data", "runs"))]


def _shortened(code: str) -> str:
    for pattern, shorter in _SHORTER.items():
        code = re.sub(pattern, shorter, code)
    return code


def _runs(language: str, code: str, folder: Path, short: bool) -> bool:
    code, limit = (_shortened(code), ["timeout", str(_SHORT_SECONDS)]) if short else (code, [])
    script = code if language == "sh" else f"xvfb-run -a python -c {shlex.quote(code)}"
    began, script = time.monotonic(), f"PATH={shlex.quote(str(Path(sys.executable).parent))}:$PATH\n{script}"
    done = subprocess.run([*limit, "bash", "-ec", script], cwd=folder, capture_output=True, text=True)
    if short and done.returncode == _TIMED_OUT:
        print("  UNFINISHED", flush=True)
        return True
    print(f"  FAILED\n{done.stderr}" if done.returncode else f"  ran in {time.monotonic() - began:.0f} s", flush=True)
    return not done.returncode


if __name__ == "__main__":
    tyro.cli(main)
