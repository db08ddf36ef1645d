"""The papers' experiments on our rooms, and the figures that the papers give for theirs."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple


class Column(NamedTuple):
    title: str
    figure: str  # a field of `Evaluation`
    scale: float = 1.0
    decimals: int = 3


@dataclass(frozen=True)
class Exam:
    """Test scenes, and the published row of each preset that has one."""

    title: str
    scenes: int
    published: Mapping[str, tuple[str, ...]]
    room: dict[str, Any] = field(default_factory=dict)  # where it differs from training
    num_slots: int | None = None


@dataclass(frozen=True)
class Protocol:
    env_id: str
    scenes: int  # to train on, with 10 views each
    presets: tuple[str, ...]
    columns: tuple[Column, ...]
    exams: tuple[Exam, ...]
    room: dict[str, Any] = field(default_factory=dict)
    teacher: str | None = None
    steps: int | None = None  # of each run, in the place of its preset's
    minutes: float | None = None  # likewise
    most_seeds: int | None = None


class Size(NamedTuple):
    protocols: Mapping[str, Protocol]
    seeds: tuple[int, ...]


_ORSA_PRESETS = ("orsa-t", "orsa", "mulmon")
_ORSA_COLUMNS = (
    Column("MSE observed", "mse_observed", 1e4, 1),
    Column("MSE queried", "mse_query", 1e4, 1),
    Column("MulMON's mIoU observed", "miou_mulmon_observed"),
    Column("MulMON's mIoU queried", "miou_mulmon_query"),
    Column("Strict mIoU observed", "miou_observed"),
    Column("Strict mIoU queried", "miou_query"),
    Column("ARI-O", "ari_objects"),
)
_LORM_COLUMNS = (
    Column("AMI-A", "ami"),
    Column("ARI-A", "ari"),
    Column("AMI-O", "ami_objects"),
    Column("ARI-O", "ari_objects"),
    Column("LORM's mIoU", "miou_lorm"),
    Column("MSE", "mse_observed", 1e4, 1),
)
# ORSA-T's Tables I to IV, and the CLEVR-A rows of LORM's Table 1.
_PARTIAL = {
    "orsa-t": ("7.4 ± 1.1", "29.0 ± 1.3", "0.87 ± 0.01", "0.82 ± 0.01"),
    "orsa": ("9.4 ± 0.8", "88.8 ± 1.8", "0.79 ± 0.03", "0.57 ± 0.02"),
    "mulmon": ("95.4 ± 5.8", "173.4 ± 41.0", "0.45 ± 0.12", "0.37 ± 0.10"),
}
_FULL = {
    "orsa-t": ("7.5 ± 0.9", "10.3 ± 1.4", "0.71 ± 0.12", "0.71 ± 0.13"),
    "orsa": ("10.7 ± 3.4", "25.5 ± 7.8", "0.63 ± 0.12", "0.58 ± 0.15"),
    "mulmon": ("128.1 ± 29.1", "216.4 ± 12.1", "0.44 ± 0.17", "0.34 ± 0.10"),
}
_CLEVR_A = {"lorm": ("0.141", "0.015", "0.899", "0.879", "0.147")}

PROTOCOLS = {
    "partial": Protocol("OrsaRoom-Partial-v0", 5_000, _ORSA_PRESETS, _ORSA_COLUMNS, (Exam("Partial", 500, _PARTIAL),)),
    "full": Protocol("OrsaRoom-Full-v0", 25_000, _ORSA_PRESETS, _ORSA_COLUMNS, (Exam("Full", 500, _FULL),)),
    "lorm": Protocol(
        "OrsaRoom-Full-v0",
        5_000,
        ("lorm",),
        _LORM_COLUMNS,
        (Exam("3 to 6 objects", 100, _CLEVR_A), Exam("7 to 10 objects, 11 slots", 100, {}, {"objects": (7, 10)}, 11)),
        {"objects": (3, 6), "image_size": 128},
    ),
}

# The paper's preset, for each of ours that stands beside its published row.
FULL_SIZE = {"orsa-t-small": "orsa-t", "orsa-small": "orsa"}
_SMALL = replace(PROTOCOLS["partial"], presets=tuple(FULL_SIZE))
_SMALL_PROTOCOLS = {
    "partial": replace(
        _SMALL, exams=(Exam("Partial, with a teacher", 500, _PARTIAL),), teacher="orsa-t-geo-room-v1", steps=4_000
    ),
    "untaught": replace(_SMALL, exams=(Exam("Partial, with no teacher", 500, _PARTIAL),), minutes=120, most_seeds=1),
}
SIZES = {"paper": Size(PROTOCOLS, (42, 43, 44, 45, 46)), "small": Size(_SMALL_PROTOCOLS, (42, 43, 44))}
