import json
import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from serving_fakes import PATIENCE, Client, reply, wait_until

from hf_diffnet import loading
from hf_diffnet.errors import ModelError

ROW = {"story": "HOLD the door.", "endings": ["She held the door.", "No."]}

# The real command, with a system that holds its answer until a line comes on standard input.
PROGRAM = """
import sys, threading
from serving_fakes import SharedWords
from hf_diffnet import loading
from hf_diffnet.cli import serve
from hf_diffnet.cli.main import main

serve.GRACE_SECONDS = float(sys.argv[1])
system = SharedWords()
loading.load_model = lambda models, **_: system
threading.Thread(target=lambda: (sys.stdin.readline(), system.release.set()), daemon=True).start()
sys.exit(main(["serve", "--port", "0", "--min-fit", "0.9", "--allow-host", "proxy.test"]))
"""


@pytest.fixture
def loaded(monkeypatch):
    """What `load_model` was asked for. It then fails, so that no server starts."""
    calls = []

    def load_model(models, **options):
        calls.append((models, options["device"]))
        raise ModelError("No such model.")

    monkeypatch.setattr(loading, "load_model", load_model)
    monkeypatch.delenv("HF_DIFFNET_SERVE_TOKEN", raising=False)
    return calls


def test_the_models_and_the_device_reach_the_loader(cli, loaded):
    assert cli("serve", "a", "b", "--port", 0, "--device", "cuda:1") == (2, "", "Error: No such model.\n")
    assert loaded == [(["a", "b"], "cuda:1")]


def test_a_port_in_use_is_found_before_the_model_is_loaded(cli, loaded):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        message = f"Error: Port {port} of 127.0.0.1 is in use. Choose another with --port.\n"
        assert (*cli("serve", "--port", port), loaded) == (2, "", message, [])


@pytest.mark.parametrize("missing", ["fastapi", "uvicorn"])
def test_a_missing_extra_is_found_before_the_model_is_loaded(cli, loaded, monkeypatch, missing):
    monkeypatch.setitem(sys.modules, missing, None)
    status, _, error = cli("serve", "--port", 0)
    assert (status, loaded) == (2, []) and 'pip install ".[serve]"' in error


@pytest.mark.parametrize(
    ("flag", "value"),
    [
        ("--port", 70_000),
        ("--min-fit", "nan"),
        ("--max-queue", 0),
        ("--token", ""),
        ("--token", "é"),
        ("--allow-host", "proxy.test:80"),
    ],
)
def test_a_bad_value_is_found_before_the_model_is_loaded(cli, loaded, flag, value):
    status, _, error = cli("serve", "--port", 0, flag, value)
    assert (status, loaded) == (2, []) and error.startswith(f"Error: {flag} must be")


def test_help_imports_no_server_and_no_torch():
    program = (
        "import sys\nfrom hf_diffnet.cli.main import build_parser\nbuild_parser('serve').format_help()\n"
        "print(sorted({'fastapi', 'uvicorn', 'torch'} & sys.modules.keys()))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[]\n"


def is_closed(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) != 0


@pytest.mark.slow
@pytest.mark.parametrize("grace", [PATIENCE, 0.01])
def test_sigterm_closes_the_port_and_gives_the_open_requests_time_to_finish(grace):
    path = os.pathsep.join([str(Path(__file__).parent), *sys.path])
    env = os.environ | {"PYTHONPATH": path, "HF_DIFFNET_SERVE_TOKEN": "s3cret"}
    pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", PROGRAM, str(grace)], env=env, text=True, **pipes) as process:
        try:
            address, port = process.stderr.readline().rsplit(":", 1)
            assert address == "Serving on http://127.0.0.1"
            client, token, body = Client(int(port)), {"Authorization": "Bearer s3cret"}, json.dumps(ROW).encode()
            assert [client.ask("/predict", ROW, Host=host)[0] for host in ("proxy.test", "other.test")] == [401, 403]
            scoring = client.send("/predict", ROW, **token)
            half_sent = client.send("/predict", body[:9], **token, **{"Content-Length": str(len(body))})
            client.wait_for_queue(2)
            process.send_signal(signal.SIGTERM)
            wait_until(lambda: is_closed(client.port))
            if grace < 1:
                assert [reply(one)[1]["error"] for one in (scoring, half_sent)] == ["The server is stopping."] * 2
                print(file=process.stdin, flush=True)
                assert process.wait(PATIENCE) == 0 and "Traceback" not in process.stderr.read()
                return
            half_sent.send(body[9:])
            print(file=process.stdin, flush=True)
            for status, answer in map(reply, (scoring, half_sent)):
                assert (status, answer["ending"], answer["none_fits"]) == (200, "She held the door.", True)
            assert (process.wait(PATIENCE), process.stderr.read()) == (0, "")
        finally:
            process.kill()
