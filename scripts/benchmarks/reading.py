"""Time the reader on generated files of each format, to show that its time grows in line with the rows."""

import argparse
import multiprocessing
import random
import tempfile
import time
import uuid
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from hf_diffnet.data.sources import load_examples, stream_rows
from hf_diffnet.data.writing import write_rows
from hf_diffnet.environment import describe_environment, peak_memory_gb
from hf_diffnet.files import write_json

FORMATS = ("csv", "tsv", "jsonl", "json", "parquet")
READERS: dict[str, Callable[[Path], Iterable[Any]]] = {
    "iter_examples": lambda path: stream_rows(path, None, "endings"),
    "load_examples": load_examples,
}


def generate(count: int, flat: bool) -> Iterator[dict[str, Any]]:
    """Rows the size of Story Cloze's, from the sample's words. Flat rows have the official files' columns."""
    chance = random.Random(0)
    words = sorted({word for row in load_examples("sample:train") for line in row["story"] for word in line.split()})
    for _ in range(count):
        texts = [" ".join(chance.choices(words, k=7)) for _ in range(6)]
        identifier, label = str(uuid.UUID(int=chance.getrandbits(128))), chance.randrange(2)
        if flat:
            story = {f"InputSentence{number}": text for number, text in enumerate(texts[:4], 1)}
            endings = {f"RandomFifthSentenceQuiz{number}": text for number, text in enumerate(texts[4:], 1)}
            yield {"InputStoryid": identifier, **story, **endings, "AnswerRightEnding": label + 1}
        else:
            yield {"id": identifier, "story": texts[:4], "endings": texts[4:], "label": label}


def measure(reader: str, path: Path) -> dict[str, Any]:
    start = time.perf_counter()
    rows = sum(1 for _ in READERS[reader](path))
    seconds = time.perf_counter() - start
    return {
        "rows": rows,
        "seconds": round(seconds, 2),
        "microseconds_per_row": round(seconds / rows * 1e6, 1),
        "peak_memory_gb": peak_memory_gb(),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[100_000, 1_000_000])
    parser.add_argument("--formats", nargs="+", choices=FORMATS, default=FORMATS)
    parser.add_argument("--output", default="results/reading.json")
    arguments = parser.parse_args()

    runs = []
    for suffix in arguments.formats:
        for count in arguments.rows:
            with tempfile.TemporaryDirectory() as folder:
                path = Path(folder, f"stories.{suffix}")
                write_rows(path, generate(count, flat=suffix in ("csv", "tsv")))
                for reader in READERS:
                    # A new process for each run, so that the peak of memory is that run's own.
                    with multiprocessing.get_context("spawn").Pool(1) as pool:
                        figures = pool.apply(measure, (reader, path))
                    runs.append({"format": suffix, "reader": reader, "file_bytes": path.stat().st_size, **figures})
                    print(runs[-1], flush=True)
    command = f"python scripts/benchmarks/reading.py --rows {' '.join(map(str, arguments.rows))}"
    command += f" --formats {' '.join(arguments.formats)}"
    write_json(arguments.output, {"command": command, "runs": runs, **describe_environment()})


if __name__ == "__main__":
    main()
