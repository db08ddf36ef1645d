"""The benchmark's tables in the README and the manual say what the stored runs say."""

import json
import re
from pathlib import Path
from statistics import mean

import pytest

ROOT = Path(__file__).parents[1]
ROOMS = ("Partial", "Match", "Tour", "Sort")
PLAYERS = ("state", "orsa-t-any-v1", "orsa-t-any-v1+no-memory", "orsa-t-geo-room-v1", "pixels+lstm")


def published(page, heading):
    """Each row of the table that begins with this heading, as its name and the figures of each cell."""
    text = (ROOT / page).read_text()
    _, _, *lines = text[text.index(heading) :].split("\n\n")[0].splitlines()
    rows = [line.split("|")[1:-1] for line in lines]
    return [(name.strip(), [figures(cell) for cell in cells]) for name, *cells in rows]


def figures(text):
    return [float(figure) for figure in re.findall(r"\d\.\d+", text)]


def stored(table, room, player):
    """The success of each seed under each condition."""
    paths = sorted((ROOT / "benchmarks" / table).glob(f"OrsaRoom-{room}-v0/{player}/seed-*/result.json"))
    return [score["success_rate"] for path in paths for score in json.loads(path.read_text())["scores"].values()]


def test_the_readme_gives_the_mean_of_three_seeds():
    for player, (_, cells) in zip(PLAYERS, published("README.md", "| The agent sees"), strict=True):
        for room, cell in zip(ROOMS, cells, strict=True):
            seeds = stored("table", room, player)
            assert len(seeds) == 3, (player, room)
            assert cell == [float(f"{mean(seeds):.2f}")], (player, room)


def test_the_manual_gives_the_mean_and_the_range():
    rows = published("docs/benchmark.md", "| Encoder | Partial")
    for player, (_, cells) in zip((*PLAYERS, "*dinov2*"), rows, strict=True):
        for room, cell in zip(ROOMS, cells, strict=True):
            seeds = stored("table", room, player)
            assert cell[:1] == pytest.approx([mean(seeds)] if seeds else [], abs=0.0005), (player, room)
            assert cell[1:] == ([round(min(seeds), 2), round(max(seeds), 2)] if len(set(seeds)) > 1 else [])


def test_the_manual_gives_every_seed_of_the_longer_runs():
    rows = dict(published("docs/benchmark.md", "| Room | Seed 0"))
    runs = {
        "Match": ("table-long", "Match"),
        "Tour": ("table-long", "Tour"),
        "Tour, with more entropy and longer rollouts": ("table-entropy", "Tour"),
    }
    assert rows.keys() == runs.keys()
    for name, (table, room) in runs.items():
        seeds = stored(table, room, "orsa-t-any-v1")
        assert rows[name][:4] == [[figure] for figure in (*seeds, round(mean(seeds), 3))]


def test_the_manual_gives_each_shipped_agent_under_each_shift():
    rows = published("docs/benchmark.md", "| Room | As trained")
    assert len(rows) == len(list((ROOT / "benchmarks" / "table-shifts").glob("OrsaRoom-*")))
    for room, cells in rows:
        assert [figure for cell in cells for figure in cell] == stored("table-shifts", room, "shipped_agent"), room
