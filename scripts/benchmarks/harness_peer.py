"""The `lm_eval` command, which then prints how long its model took to score. `harness.py` runs it in its own Python."""

import json
import time
from importlib.metadata import version
from typing import Any

from lm_eval.__main__ import cli_evaluate
from lm_eval.models.huggingface import HFLM

stock = HFLM.loglikelihood
seconds: list[float] = []


def timed(*arguments: Any, **options: Any) -> Any:
    started = time.perf_counter()
    results = stock(*arguments, **options)
    seconds.append(time.perf_counter() - started)
    return results


if __name__ == "__main__":
    HFLM.loglikelihood = timed
    cli_evaluate()
    print(json.dumps({"seconds": sum(seconds), "lm_eval": version("lm_eval")}))
