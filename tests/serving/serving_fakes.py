"""Systems whose answers can be worked out by hand, and a real server around them. Nothing here needs torch."""

import http.client
import json
import socket
import threading
import time
from contextlib import closing, contextmanager

import uvicorn

from hf_diffnet.errors import DataError
from hf_diffnet.serving.service import Service
from hf_diffnet.systems.base import System

PATIENCE = 60


class SharedWords(System):
    """An ending's logit is the number of its words that are in the story, minus 1. Some words in a story steer it."""

    def __init__(self, fit=True):
        self.fit_line = (1, 0) if fit else None
        self.batches, self.holding, self.release = [], threading.Event(), threading.Event()

    def judge(self, examples):
        self.batches.append([row["id"] for row in examples])
        stories = [" ".join(row["story"]).replace(".", "").split() for row in examples]
        if any("HOLD" in story for story in stories):
            self.holding.set()
            assert self.release.wait(PATIENCE)
        if any("REFUSE" in story for story in stories):
            raise DataError("Too many tokens.")
        if any("CRASH" in story for story in stories):
            raise RuntimeError("a private detail")
        logits = [
            [sum(word in story for word in ending.replace(".", "").split()) - 1 for ending in row["endings"]]
            for row, story in zip(examples, stories, strict=True)
        ]
        conflicts = [
            [
                {"text": text, "earlier": row["story"][0], "probability": 0.9} if "NEVER" in text else None
                for text in row["endings"]
            ]
            for row in examples
        ]
        return list(map(self.prediction, logits, ["LONG" in story for story in stories], conflicts))


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def reply(connection):
    with closing(connection):
        response = connection.getresponse()
        return response.status, json.loads(response.read())


class Client:
    def __init__(self, port):
        self.port, self.url = port, f"http://127.0.0.1:{port}"

    def connect(self):
        return http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE)

    def send(self, route, body=None, **headers):
        """Give the connection without waiting for its reply. Dicts and lists are sent as JSON."""
        connection = self.connect()
        body = json.dumps(body) if isinstance(body, dict | list) else body
        connection.request("GET" if body is None else "POST", route, body, headers)
        return connection

    def ask(self, route, body=None, **headers):
        return reply(self.send(route, body, **headers))

    def start(self, length):
        """A request whose body is yet to be sent."""
        return self.send("/predict", b"", **{"Content-Length": str(length)})

    def wait_for_queue(self, size):
        wait_until(lambda: self.ask("/health")[1]["queue"] == size)


@contextmanager
def serving(system, min_fit=0.5, max_queue=64, token=None, hosts=(), loopback="127.0.0.1", port=0):
    service = Service(system, min_fit, max_queue, token, hosts, loopback)
    server = uvicorn.Server(uvicorn.Config(service.app, log_config=None))
    with socket.create_server(("127.0.0.1", port)) as listener:
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            wait_until(lambda: server.started)
            yield Client(listener.getsockname()[1])
        finally:
            system.release.set()
            server.should_exit = True
            thread.join(PATIENCE)
