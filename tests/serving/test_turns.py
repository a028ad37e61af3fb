import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from fastapi import HTTPException
from hypothesis import given, settings
from hypothesis import strategies as st
from serving_fakes import PATIENCE, SharedWords, reply, serving, wait_until

from hf_diffnet import load_model
from hf_diffnet.errors import DataError
from hf_diffnet.serving.scheduler import SLICE, Lane, Turns, work


def row(name, story="Ola fed hens.", endings=("It snowed.", "Ola slept.")):
    return {"id": name, "story": [story], "endings": list(endings), "label": -1}


def large(name, story="Ola fed hens.", slices=3):
    return row(name, story, ["a" * 9_000] * slices)


def test_a_small_request_is_answered_while_a_large_one_is_being_scored():
    system = SharedWords()
    with serving(system) as client:
        held = client.send("/predict", large("large", "HOLD"))
        assert system.holding.wait(PATIENCE)
        assert client.ask("/predict", row("small"))[1]["id"] == "small"
        system.release.set()
        assert len(reply(held)[1]["fit"]) == 3


@pytest.mark.parametrize(
    ("route", "body"),
    [
        ("/predict", large("left", "HOLD")),
        ("/explain", row("left", "HOLD on. " * 100)),
        ("/check", {"text": "HOLD the door for the men who come up the hill. " * 500}),
    ],
)
def test_work_is_counted_until_its_slice_ends_and_the_rest_is_dropped_when_its_client_leaves(route, body, monkeypatch):
    system, left, leave = SharedWords(), [], Turns.leave
    monkeypatch.setattr(Turns, "leave", lambda turns: (leave(turns), left.append(turns)))
    with serving(system) as client:
        leaving = client.send(route, body, **{"X-Request-Id": "mine"})
        assert system.holding.wait(PATIENCE)
        leaving.close()
        wait_until(lambda: left)
        health = client.ask("/health?request=mine")[1]
        assert (health["queue"], health["done"]) == (1, 0) and health["work"] > SLICE
        system.release.set()
        client.wait_for_queue(0)
        assert client.ask("/health?request=mine")[1].items() >= {"work": 0, "done": None}.items()
    assert len(system.batches) == 1


def test_rows_that_no_plan_foresaw_are_limited_too(monkeypatch):
    monkeypatch.setattr("hf_diffnet.serving.scheduler.WORK", work(row("one")))
    turns = Turns(lane := Lane(SharedWords(), 0), lane)
    assert turns.judge([row("one")]) and turns.judge([row("two")])
    with pytest.raises(HTTPException, match="413.*first answers"):
        turns.judge([row("three")])


def while_busy(*requests):
    """The future of each request, all made while the model is busy, and the batches that the model then got."""
    system = SharedWords()
    lane, futures = Lane(system, 0), []
    with ThreadPoolExecutor(64) as pool:
        pool.submit(Turns(lane, lane).judge, [row("held", "HOLD")])
        assert system.holding.wait(PATIENCE)
        for rows in requests:
            before = len(lane._waiting)
            futures.append(pool.submit(Turns(lane, lane).judge, rows))
            wait_until(lambda before=before: len(lane._waiting) > before)
        system.release.set()
    return futures, system.batches[1:]


def test_large_requests_take_turns():
    _, batches = while_busy([large("a", slices=5)], [large("b", slices=1)])
    assert batches == [["a"], ["b"], *[["a"]] * 4]


def test_waiting_requests_share_batches_and_each_gets_its_own_answer():
    futures, batches = while_busy(*([row(str(n), "w", ["x" * 3_000, "w " * n])] for n in range(8)))
    assert [future.result()[0].logits[1] for future in futures] == [n - 1 for n in range(8)]
    assert list(map(len, batches)) == [5, 3]


@pytest.mark.parametrize(("word", "error"), [("REFUSE", DataError), ("CRASH", RuntimeError)])
def test_a_row_that_the_model_fails_on_fails_only_its_own_request(word, error):
    (first, bad, last), batches = while_busy([row("a")], [row("b"), row("c", word)], [row("d")])
    assert batches[0] == ["a", "b", "c", "d"] and isinstance(bad.exception(), error)
    assert [future.result()[0].logits.tolist() for future in (first, last)] == [[-1, 0]] * 2


class Watched(SharedWords):
    def judge(self, examples):
        whole = len(examples) == 1 and (len(examples[0]["endings"]) == 1 or not self.fit_line)
        assert whole or sum(map(work, examples)) <= SLICE
        return super().judge(examples)


ENDINGS = st.builds(lambda word, n: word * n, st.sampled_from(["hens ", "NEVER "]), st.sampled_from([1, 300, 1_500]))
ROWS = st.builds(row, st.just("a"), st.sampled_from(["hens", "LONG " * 900]), st.lists(ENDINGS, min_size=1, max_size=4))


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.lists(ROWS, max_size=4), st.booleans())
def test_slices_are_bounded_and_change_no_answer(rows, fit):
    lane = Lane(Watched(fit), 0)
    sliced, whole = (system.judge(rows) for system in (Turns(lane, lane), SharedWords(fit)))
    for one, ours, theirs in zip(rows, sliced, whole, strict=True):
        assert ours.to_dict(one) == theirs.to_dict(one) and ours.cut == theirs.cut


def test_a_network_answers_a_small_request_in_the_middle_of_a_large_ones_pass(tiny):
    system, inside, release = load_model(tiny.trained()), threading.Event(), threading.Event()
    system.release, expected = release, system.score(row("small"))[0]

    def hold_the_first_pass(*_):
        if not inside.is_set():
            inside.set()
            release.wait(2 * PATIENCE)

    system.model.register_forward_pre_hook(hold_the_first_pass)
    with serving(system) as client:
        held = client.send("/predict", large("large", slices=2))
        assert inside.wait(PATIENCE)
        assert client.ask("/predict", row("small"))[1]["scores"] == pytest.approx(expected)
        release.set()
        assert reply(held)[0] == 200
