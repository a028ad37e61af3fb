"""The docs' table of a small request's time beside large ones."""

from result_files import read, table
from speed_tables import processor


def serving() -> str:
    found = read("speed/serving.json")
    lines = [
        [title, f"{run['median_seconds']:.2f}", f"{run['slowest_seconds']:.2f}", run.get("seconds_to_drop", "")]
        for title, run in [("Alone", found["alone"]), *((f"Beside the {k}", v) for k, v in found["beside"].items())]
    ]
    header = ["Seconds for a small request", "Median", "Slowest", "To drop the large one"]
    how = f"`scripts/benchmarks/serving.py` sends {found['settings']['requests']} for each row"
    return f"{table(header, lines)}\n\n{how}, on two cores of an {processor(found['hardware'])}."


BLOCKS = (serving,)
