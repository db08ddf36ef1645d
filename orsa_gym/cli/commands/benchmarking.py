"""The command that fills a table of rooms and learners."""

from pathlib import Path
from typing import Annotated

from orsa_gym.cli.settings import AS_FLAGS
from orsa_gym.workflows.benchmark.settings import BenchmarkSettings


def benchmark(
    settings: Annotated[BenchmarkSettings, *AS_FLAGS],
    *,
    out: Path,
    config: Path | None = None,
    trust_code: bool = False,
) -> None:
    """Train and score a grid of rooms, encoders, algorithms and seeds. Give it again to resume.

    Args:
        out: A folder for the agents, the tables and the curves.
        config: A TOML file of settings, which flags override.
        trust_code: Allow Python code from inside a model's or an agent's folder.
    """
    from orsa_gym.workflows.benchmark.report import TABLE
    from orsa_gym.workflows.benchmark.run import benchmark

    benchmark(out, config=config, trust_code=trust_code, **vars(settings))
    print((out / TABLE).read_text(), f"The agents, tables and curves are in {out}", sep="\n")
