import json
import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from accelerate.commands.config.config_args import load_config_from_file
from tiny_models import TEST, TRAIN, same_weights, weights_of
from training_steps import signalled_at

from hf_diffnet import load_model
from hf_diffnet.data.writing import write_rows

SCRIPTS = Path(__file__).parents[2] / "scripts"


def free_port():
    with socket.socket() as server:
        server.bind(("127.0.0.1", 0))
        return str(server.getsockname()[1])


def launch(*commands):
    environment = os.environ | {"ACCELERATE_USE_CPU": "true", "GLOO_SOCKET_IFNAME": "lo", "CUDA_VISIBLE_DEVICES": ""}
    launcher = [sys.executable, "-m", "accelerate.commands.launch", "--main_process_ip", "127.0.0.1"]
    launcher += ["--main_process_port", free_port()]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, "env": environment}
    running = [subprocess.Popen([*launcher, *map(str, command)], **pipes) for command in commands]
    try:
        return [(*process.communicate(timeout=300), process.returncode) for process in running]
    finally:
        for process in running:
            process.terminate()


TWO = ["--config_file", SCRIPTS / "accelerate/multi_gpu.yaml", "--num_processes", "2"]


@pytest.fixture
def options(tiny, tmp_path):
    # 33 rows leave one process without a row in the last step, and neither 7 nor 13 divides by two.
    for name, rows in (("train", TRAIN[:33]), ("validation", TRAIN[40:47]), ("test", TEST[:13])):
        write_rows(tmp_path / f"{name}.jsonl", rows)
    data = [word for name in ("train", "validation", "test") for word in (f"--{name}", tmp_path / f"{name}.jsonl")]
    return lambda name, *more: tiny.options(tmp_path / name, *data, "--json", "--set", "checkpoint_steps=2", *more)


@pytest.mark.slow
def test_two_machines_match_one_process_and_score_each_row_once(tiny, options, tmp_path, cli):
    settings = ["--set", "dropout=0", "--set", "head_dropout=0"]
    alone = json.loads(cli("train", *options("one", "--batch-size", 8, *settings))[1])
    machine = ["--config_file", SCRIPTS / "accelerate/multi_machine.yaml", "--num_processes", "2", "--machine_rank"]
    more = ["--batch-size", 2, "--set", "gradient_accumulation=2", *settings]
    first, second = launch(*([*machine, rank, SCRIPTS / "train.py", *options(f"rank-{rank}", *more)] for rank in "01"))
    assert (first[2], second[2]) == (0, 0), first[1] + second[1]
    together = json.loads(first[0].splitlines()[-1])
    assert together["processes"] == 2 and "accuracy" not in second[0] and not (tmp_path / "rank-1").exists()
    for split in ("validation", "test"):
        assert together[split] == pytest.approx(alone[split], abs=1e-4)
    # A key's bias has no effect, so Adam follows its rounding noise.
    one, two = ({k: v for k, v in weights_of(tmp_path / n).items() if "key.bias" not in k} for n in ("one", "rank-0"))
    torch.testing.assert_close(two, one, atol=1e-4, rtol=0)
    np.testing.assert_allclose(*(load_model(tmp_path / name).score(TEST) for name in ("one", "rank-0")), atol=1e-5)


@pytest.mark.slow
def test_two_processes_resume_to_the_weights_of_an_unbroken_run(options, tmp_path):
    assert launch([*TWO, *signalled_at(7, signal.SIGKILL), "train", *options("broken", "--batch-size", 4)])[0][2] != 0
    for name, note in (("broken", "Resuming after step 6"), ("whole", "No checkpoint")):
        ((output, error, status),) = launch([*TWO, SCRIPTS / "train.py", *options(name, "--batch-size", 4, "--resume")])
        assert status == 0 and note in error, error
        assert output.count('"processes": 2') == 1
    assert same_weights(tmp_path / "broken", tmp_path / "whole")


def test_accelerate_reads_each_shipped_config():
    kinds = {
        path.stem: load_config_from_file(str(path)).distributed_type.value for path in SCRIPTS.glob("accelerate/*")
    }
    assert kinds == {"cpu": "NO", "gpu": "NO", "multi_gpu": "MULTI_GPU", "multi_machine": "MULTI_GPU", "tpu": "XLA"}
