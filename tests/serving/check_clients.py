"""`make check-clients` runs this, once it has installed the clients."""

import json
import math
import subprocess
from pathlib import Path

import pytest
from serving_fakes import SharedWords, serving

HERE = Path(__file__).parent
TEXTS = ["It snowed.", "Ola caught the hen.", "Ola slept."]


def test_real_clients_rank_a_story_that_is_cut_and_show_why_they_are_refused():
    with serving(SharedWords(), token="s3cret") as client:
        story = "LONG ago. " * 500 + "Ola fed the hens. One hen ran off."
        command = [HERE.parents[1] / ".venv-clients/bin/python", HERE / "real_clients.py", client.url, "s3cret", story]
        found = json.loads(subprocess.check_output([*command, *TEXTS], text=True).splitlines()[-1])
    assert (len(found["answers"]), found["stopped"]) == (5, [])
    for name, (ranked, refusal) in found["answers"].items():
        assert ranked == [[1, pytest.approx(1 / (1 + math.exp(-2)))], [2, 0.5]], name
        assert "The token is missing or wrong" in refusal, name
