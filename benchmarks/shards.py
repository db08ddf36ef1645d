"""How the time to write a dataset grows with its shards: python -m benchmarks.shards"""

import tempfile
import time

import numpy as np
import tyro

from orsa_gym import DatasetWriter, load_dataset


def main(counts: tuple[int, ...] = (150, 1500), episodes_per_shard: int = 10) -> None:
    """Write datasets of so many small shards, and time writing, opening and a refresh that finds nothing new."""
    images = np.zeros((10, 8, 8, 3), np.uint8)
    for count in counts:
        with tempfile.TemporaryDirectory() as folder:
            start = time.perf_counter()
            with DatasetWriter(folder) as writer:
                for _ in range(count):
                    for _ in range(episodes_per_shard):
                        writer.add_episode(images)
                    writer.flush()
            written = time.perf_counter()
            dataset = load_dataset(folder)
            opened = time.perf_counter()
            dataset.refresh()
            print(
                f"{count:,} shards: write {written - start:.2f} s, open {opened - written:.2f} s, "
                f"refresh {1000 * (time.perf_counter() - opened):.2f} ms"
            )


if __name__ == "__main__":
    tyro.cli(main)
