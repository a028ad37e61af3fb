import asyncio
import json
import math

import pytest
from serving_fakes import PATIENCE, SharedWords, reply, serving

from hf_diffnet.analysis.explanation import explain
from hf_diffnet.errors import DataError
from hf_diffnet.serving import bodies
from hf_diffnet.serving.scheduler import Scheduler

STORY = "Ola fed the hens. One hen ran off."
ENDINGS = ["It snowed.", "Ola caught the hen.", "Ola slept."]
LOGITS = [-1, 2, 0]
FIT = [1 / (1 + math.exp(-logit)) for logit in LOGITS]
SHARES = [math.exp(logit) / sum(map(math.exp, LOGITS)) for logit in LOGITS]
ROW = {"story": STORY, "endings": ENDINGS}
QUERY = {"query": STORY, "texts": ENDINGS}


@pytest.fixture(scope="module")
def client():
    with serving(SharedWords()) as client:
        yield client


def row(name, story=STORY, endings=ENDINGS):
    return {"id": name, "story": [story], "endings": endings, "label": -1}


def ranked(index, score):
    return {"index": index, "score": pytest.approx(score), "cut": False, "conflict": None}


def test_rerank_names_a_conflict_and_puts_a_blank_text_last(client):
    named, blank = client.ask("/rerank", {"query": STORY, "texts": [" ", "NEVER so."]})[1]
    assert named["conflict"] == {"text": "NEVER so.", "earlier": STORY, "probability": 0.9} and blank == ranked(0, 0)


def test_one_row_gives_an_object_and_a_list_gives_a_list(client):
    expected = {"id": "0", "label": 1, "ending": ENDINGS[1], "tie": False, "none_fits": False, "cut": False}
    expected |= {"scores": pytest.approx(SHARES), "fit": pytest.approx(FIT), "conflicts": [None] * 3}
    assert client.ask("/predict", ROW) == (200, expected)
    assert client.ask("/predict", [ROW]) == (200, [expected])
    assert client.ask("/predict", [ROW, ROW | {"id": "x"}]) == (200, [expected, expected | {"id": "x"}])
    assert client.ask("/predict", []) == (200, [])


@pytest.mark.parametrize("end", ["\r\n", "\r"])
def test_a_body_is_read_as_a_file_is(client, end):
    other_names = json.dumps({"context": STORY, "choice1": ENDINGS[0], "choice2": ENDINGS[1]})
    status, answers = client.ask("/predict", f"\ufeff{other_names}{end}{json.dumps(ROW)}{end}".encode())
    assert (status, [answer["fit"] for answer in answers]) == (200, [pytest.approx(FIT[:2]), pytest.approx(FIT)])


def test_min_fit_decides_whether_none_fits(client):
    lone = {"story": STORY, "endings": ["Ola caught the hen."]}
    with serving(SharedWords(), min_fit=0.9) as strict:
        assert [server.ask("/predict", lone)[1]["none_fits"] for server in (client, strict)] == [False, True]


def test_rerank_gives_each_fit_best_first(client):
    assert client.ask("/rerank", QUERY) == (200, [ranked(at, FIT[at]) for at in (1, 2, 0)])
    asked = {"query": STORY, "texts": [" It snowed. "], "return_text": True, "raw_scores": False, "model": "any"}
    assert client.ask("/rerank", asked) == (200, [ranked(0, FIT[0]) | {"text": " It snowed. "}])


def test_a_system_without_a_fit_gives_shares():
    with serving(SharedWords(fit=False)) as client:
        assert client.ask("/rerank", QUERY)[1] == [ranked(at, SHARES[at]) for at in (1, 2, 0)]
        assert client.ask("/rerank", QUERY | {"texts": ["It snowed."]})[1] == [ranked(0, 1)]
        assert client.ask("/predict", ROW)[1].items() >= {"fit": None, "none_fits": None}.items()
        assert "two or more" in client.ask("/predict", ROW | {"endings": ["It snowed."]})[1]["error"]
        assert client.ask("/health")[1]["fit"] is False


def test_explain_answers_as_the_library_does(client):
    report = explain(SharedWords(), ROW)
    assert client.ask("/explain", ROW) == (200, report.to_dict() | {"html": report.to_html(), "cut": False})


@pytest.mark.filterwarnings("ignore:.*were longer")
def test_every_route_says_when_it_cut(client):
    long, query = ROW | {"story": "LONG ago."}, QUERY | {"query": "LONG ago."}
    assert [answer.get("cut") for answer in client.ask("/predict", [ROW, long, ROW])[1]] == [False, True, False]
    assert [rank["cut"] for rank in client.ask("/rerank", query | {"truncate": True})[1]] == [True] * 3
    assert client.ask("/explain", long)[1]["cut"] is True
    assert client.ask("/rerank", QUERY | {"truncate": False, "truncation_direction": "Right"})[0] == 200


REFUSED = [
    ("/predict", b"", 400, "must be a JSON object"),
    ("/predict", b"story=It+rained", 400, "must be a JSON object"),
    ("/predict", b'{"story": "a", "endings": ["b",', 400, "broken JSON"),
    ("/predict", b'{"story": "a", "story": "b"}', 400, "occurs twice"),
    ("/predict", b'{"story": "caf\xe9"}', 400, "UTF-8, and byte 15"),
    ("/predict", b"[" * 100_000, 400, "levels of nesting"),
    ("/predict", [ROW, 7], 400, "row 2"),
    ("/predict", {}, 422, "no column holds the story"),
    ("/predict", {"story": STORY}, 422, "send the keys 'story' and 'endings'"),
    ("/predict", [ROW, ROW | {"story": " "}], 422, "row 2: the story is empty"),
    ("/predict", [ROW, ROW | {"endings": ["a", ""]}], 422, "The request, row 2, column 'endings': ending 2 of 2"),
    ("/predict", ROW | {"story": "\ud83d"}, 422, "half a surrogate pair"),
    ("/predict", ROW | {"story": "a" * 100_001}, 422, "the limit is 100,000"),
    ("/predict", ROW | {"endings": ["a"] * 1_001}, 422, "limit of 1,000 endings"),
    ("/predict", [ROW, ROW | {"story": "REFUSE"}], 422, "refused row 2: Too many tokens."),
    ("/predict", [ROW] * 257, 413, "limit of 256 rows"),
    ("/predict", [ROW | {"endings": ["a"] * 667}] * 3, 413, "limit of 2,000 endings"),
    ("/rerank", {"query": STORY}, 422, "texts: Field required"),
    ("/rerank", QUERY | {"texts": ["a", 2]}, 422, "texts.1: Input should be a valid string"),
    ("/rerank", QUERY | {"texts": []}, 422, "'texts' is empty"),
    ("/rerank", QUERY | {"query": ""}, 422, "'query' is empty"),
    ("/rerank", [QUERY], 422, "one JSON object"),
    ("/rerank", QUERY | {"raw_scores": True}, 422, "'raw_scores' isn't offered"),
    ("/rerank", QUERY | {"query": "LONG", "truncate": False}, 413, "'truncate' is false"),
    ("/rerank", QUERY | {"query": "LONG", "truncation_direction": "right"}, 422, "must be 'left'"),
    ("/explain", ROW | {"endings": ["a"]}, 422, "two or more"),
    ("/explain", ROW | {"endings": ["a b c"] * 30}, 413, "limit of 2,000 endings to score"),
    ("/explain", ROW | {"story": "REFUSE"}, 422, "Too many tokens."),
    ("/predict", None, 405, "POST /predict"),
    ("/docs", None, 404, "The routes are"),
]


@pytest.mark.parametrize(("route", "body", "status", "cause"), REFUSED, ids=[case[3] for case in REFUSED])
def test_a_refusal_names_its_cause(client, route, body, status, cause):
    found, answer = client.ask(route, body)
    assert found == status and cause in answer["error"], answer


def test_a_request_at_the_limits_is_answered(client):
    assert len(client.ask("/predict", [ROW] * 256)[1]) == 256
    assert len(client.ask("/predict", [ROW | {"endings": ["a"] * 1_000}] * 2)[1]) == 2
    assert client.ask("/predict", json.dumps(ROW).ljust(2_000_000))[0] == 200


def test_a_large_body_is_refused_before_it_ends(client):
    refusal = (413, {"error": "The request has more than the limit of 2,000,000 bytes."})
    assert reply(client.start(2_000_001)) == refusal
    unfinished = client.send("/predict", b"%x\r\n%s" % (10**9, b" " * 2_000_001), **{"Transfer-Encoding": "chunked"})
    assert reply(unfinished) == refusal
    # As urllib does: it sends everything before it reads, and asks for the connection to be closed.
    assert client.ask("/predict", b" " * 30_000_000, Connection="close") == refusal


def test_a_stalled_body_gives_up_its_place(client, monkeypatch):
    monkeypatch.setattr(bodies, "BODY_SECONDS", 0.01)
    assert reply(client.start(10))[0] == 408
    assert client.ask("/health")[1]["queue"] == 0


def test_a_crash_keeps_its_details_in_the_log(client):
    assert client.ask("/predict", ROW | {"story": "CRASH"}) == (
        500,
        {"error": "The server failed. Its log has the cause."},
    )
    assert client.ask("/predict", ROW)[0] == 200


def test_a_token_guards_every_post_and_leaves_health_open():
    with serving(SharedWords(), token="s3cret") as client:
        for route, body in (("/predict", ROW), ("/rerank", QUERY), ("/explain", ROW)):
            assert client.ask(route, body)[0] == 401
            assert client.ask(route, body, Authorization="bearer s3cret")[0] == 200
        for wrong in ("Bearer", "Bearer s3cre", "Bearer s3crets", "Bearer s3crét", "Basic s3cret", "s3cret"):
            assert client.ask("/predict", ROW, Authorization=wrong)[0] == 401
        assert client.ask("/health")[0] == 200


def test_a_full_queue_refuses_at_once_and_a_client_that_leaves_frees_its_place():
    system = SharedWords()
    with serving(system, max_queue=2) as client:
        held = client.send("/predict", row("held", "HOLD"))
        assert system.holding.wait(PATIENCE)
        leaving = client.send("/predict", row("leaving"))
        client.wait_for_queue(2)
        refused = client.send("/predict", row("refused")).getresponse()
        assert (refused.status, refused.getheader("Retry-After")) == (429, "1")
        assert b"limit of 2 open requests" in refused.read()
        leaving.close()
        client.wait_for_queue(1)
        last = client.send("/predict", row("last"))
        client.wait_for_queue(2)
        system.release.set()
        assert [reply(connection)[1]["id"] for connection in (held, last)] == ["held", "last"]
    assert system.batches == [["held"], ["last"]]


def while_busy(*requests):
    """The result of each request, all made while the model is busy, and the batches that the model then got."""
    system = SharedWords()

    async def run():
        scheduler = Scheduler(system)
        held = asyncio.create_task(scheduler.predict([row("held", "HOLD")]))
        assert await asyncio.to_thread(system.holding.wait, PATIENCE)
        results = asyncio.gather(*map(scheduler.predict, requests), return_exceptions=True)
        await asyncio.sleep(0)
        system.release.set()
        await held
        return await results

    return asyncio.run(run()), system.batches[1:]


def test_waiting_requests_share_batches_and_each_gets_its_own_answer():
    results, batches = while_busy(*([row(str(n), "w", ["x", "w " * n])] for n in range(40)))
    assert [answer.logits[1] for (answer,) in results] == [n - 1 for n in range(40)]
    assert list(map(len, batches)) == [32, 8]


@pytest.mark.parametrize(("word", "error"), [("REFUSE", DataError), ("CRASH", RuntimeError)])
def test_a_row_that_the_model_fails_on_fails_only_its_own_request(word, error):
    (first, bad, last), batches = while_busy([row("a")], [row("b"), row("c", word)], [row("d")])
    assert batches[0] == ["a", "b", "c", "d"] and isinstance(bad, error)
    assert [answer.fit for answer in first + last] == [pytest.approx(FIT)] * 2


def test_a_row_that_is_cut_is_marked_with_no_second_pass():
    results, batches = while_busy([row("a")], [row("long", "LONG " * 400)], [row("c")])
    assert batches == [["a", "long", "c"]] and [any(answer.cut) for (answer,) in results] == [False, True, False]
