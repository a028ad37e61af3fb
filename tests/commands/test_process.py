import os
from unittest.mock import patch

import pytest

from hf_diffnet.cli.process import tune_process


@pytest.mark.parametrize(
    ("given", "trains", "spins", "pages", "keeps_memory"),
    [
        ({}, True, "5000", "1", True),
        ({}, False, "5000", "1", False),
        ({"GOMP_SPINCOUNT": "7", "THP_MEM_ALLOC_ENABLE": "0", "MALLOC_ARENA_MAX": "4"}, True, "7", "0", False),
        ({"OMP_WAIT_POLICY": "active"}, False, None, "1", False),
    ],
)
def test_a_users_own_settings_win_and_only_training_keeps_freed_memory(given, trains, spins, pages, keeps_memory):
    with (
        patch.dict(os.environ, given, clear=True),
        patch("os.path.isdir", return_value=True),
        patch("platform.libc_ver", return_value=("glibc", "2.36")),
        patch("ctypes.CDLL") as library,
    ):
        tune_process(trains)
        assert (os.environ.get("GOMP_SPINCOUNT"), os.environ["THP_MEM_ALLOC_ENABLE"]) == (spins, pages)
    assert library().mallopt.called is keeps_memory
