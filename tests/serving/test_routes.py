import json
import math

import pytest
from serving_fakes import PATIENCE, SharedWords, reply, serving

from hf_diffnet.analysis.checking import check
from hf_diffnet.analysis.explanation import explain
from hf_diffnet.serving import bodies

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


@pytest.fixture(scope="module")
def guarded():
    """Both listen on loopback, but the second is told that it doesn't."""
    with (
        serving(SharedWords(), hosts=["Proxy.test"]) as one,
        serving(SharedWords(), hosts=["proxy.test"], loopback=None) as two,
    ):
        yield one, two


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


def test_top_n_and_min_fit_are_heeded(client):
    for asked, kept in (
        ({"top_n": 1}, [1]),
        ({"min_fit": 0.5}, [1, 2]),
        ({"min_fit": 1}, []),
        ({"top_n": 9}, [1, 2, 0]),
    ):
        assert [one["index"] for one in client.ask("/rerank", QUERY | asked)[1]] == kept
    other_names = {"context": STORY, "choices": ENDINGS}
    assert [client.ask("/predict", other_names | {"min_fit": p})[1]["none_fits"] for p in (0.8, 0.9)] == [False, True]


@pytest.mark.parametrize("route", ["/v1/rerank", "/v2/rerank"])
def test_coheres_form_takes_texts_and_objects(client, route):
    best = {"index": 1, "relevance_score": pytest.approx(FIT[1]), "cut": False, "conflict": None}
    asked = {"model": "any", "query": STORY, "documents": ENDINGS, "top_n": 1}
    assert client.ask(route, asked) == (200, {"results": [best]})
    asked |= {"documents": [{"id": "a", "title": "A", "text": text} for text in ENDINGS], "return_documents": True}
    assert client.ask(route, asked) == (200, {"results": [best | {"document": {"text": ENDINGS[1]}}]})


def test_check_answers_as_the_library_does(client):
    text = "# Hens 🐔\r\n\r\nOla fed the hens. Ola fed the dog.\r\nOla NEVER fed the hens."
    report = check(text, SharedWords())
    assert [(one["text"], one["line"]) for one in report.findings] == [("Ola NEVER fed the hens.", 4)]
    assert client.ask("/check", {"text": text}) == (200, report.to_dict() | {"cut": False})
    assert client.ask("/check", {"text": text, "html": True})[1]["html"] == report.to_html()


def test_the_server_describes_itself(client):
    paths = client.ask("/openapi.json")[1]["paths"]
    bodies = {
        path: one["post"]["requestBody"]["content"]["application/json"] for path, one in paths.items() if "post" in one
    }
    assert len(bodies) == 7 and "$ref" not in json.dumps(bodies)
    assert bodies["/v2/rerank"]["schema"]["required"] == ["query", "documents"]
    assert client.ask("/info")[1]["model_type"].keys() == {"reranker"}


@pytest.mark.parametrize(
    ("host", "origin", "on_loopback", "elsewhere"),
    [
        ("localhost:8000", None, 200, 200),
        ("LOCALHOST", "http://localhost", 200, 200),
        ("127.0.0.1:8000", "http://127.0.0.1:8000", 200, 200),
        ("proxy.test", "https://proxy.test", 200, 200),
        ("127.0.0.1:8000", "https://proxy.test:444", 200, 200),
        ("other.test:8000", "http://other.test:8000", 403, 200),
        ("localhost.other.test", None, 403, 200),
        ("localhost:8000", "http://other.test", 403, 403),
        ("localhost:8000", "http://localhost:3000", 403, 403),
        ("localhost:8000", "null", 403, 403),
    ],
)
def test_a_foreign_site_is_refused(guarded, host, origin, on_loopback, elsewhere):
    headers = {"Host": host} | ({"Origin": origin} if origin else {})
    for client, status in zip(guarded, (on_loopback, elsewhere), strict=True):
        for route, body in (("/predict", ROW), ("/health", None), ("/openapi.json", None)):
            assert client.ask(route, body, **headers)[0] == status, route


def test_a_system_without_a_fit_gives_shares():
    with serving(SharedWords(fit=False)) as client:
        assert client.ask("/rerank", QUERY)[1] == [ranked(at, SHARES[at]) for at in (1, 2, 0)]
        assert client.ask("/rerank", QUERY | {"texts": ["It snowed."]})[1] == [ranked(0, 1)]
        assert client.ask("/rerank", QUERY | {"texts": ["", "It snowed."]})[1] == [ranked(1, 1), ranked(0, 0)]
        assert client.ask("/rerank", QUERY | {"texts": [""]})[1] == [ranked(0, 0)]
        for route, body in (("/rerank", QUERY), ("/predict", ROW), ("/check", {"text": STORY})):
            assert "needs a model that has a fit" in client.ask(route, body | {"min_fit": 0.1})[1]["error"]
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
    assert client.ask("/why", query | {"index": 0})[1]["cut"] is True
    assert client.ask("/explain", long)[1]["cut"] is True
    assert client.ask("/check", {"text": "LONG ago. It was."})[1]["cut"] is True
    assert client.ask("/rerank", QUERY | {"truncate": False})[0] == 200
    assert client.ask("/rerank", query | {"truncation_direction": "Right"})[1][0]["cut"] is True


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
    ("/rerank", QUERY | {"texts": []}, 422, "texts: List should have at least 1 item"),
    ("/rerank", QUERY | {"query": " "}, 422, "query: Value error, it is empty"),
    ("/rerank", QUERY | {"query": "\ud83d"}, 400, "body: Invalid JSON"),
    ("/rerank", QUERY | {"top_n": 0}, 422, "top_n: Input should be greater"),
    ("/predict", ROW | {"top_n": 1}, 422, "Only /rerank takes 'top_n'"),
    ("/predict", [ROW, ROW | {"min_fit": 2}], 422, "row 2 (line 1), min_fit: Input should be less"),
    ("/predict", [ROW, ROW | {"min_fit": 0.1}], 422, "differ in their 'min_fit'"),
    ("/v2/rerank", QUERY, 422, "documents: Field required"),
    ("/why", QUERY | {"index": 3}, 422, "'index' must be the position"),
    ("/check", {"text": "One sentence."}, 422, "two or more sentences"),
    ("/check", {"text": "a" * 100_001}, 422, "at most 100000 characters"),
    ("/check", {"text": "It was.\n\n***\n\n" * 2_002}, 413, "characters of work"),
    ("/rerank", QUERY | {"texts": ["a" * 50_000]}, 413, "50,000 characters of work in one ending"),
    ("/rerank", QUERY | {"texts": ["a" * 2_000] * 600}, 413, "limit of 1,200,000 characters of work"),
    ("/explain", ROW | {"story": "She walked a long way, and then she walked some more again. " * 450}, 413, "of work"),
    ("/rerank", [QUERY], 422, "body: Input should be an object"),
    ("/rerank", b"[" * 100_000, 400, "recursion limit"),
    ("/explain", [ROW, ROW], 422, "must be one row"),
    ("/explain", ROW | {"\ud83d": 1}, 422, "valid string"),
    ("/rerank", QUERY | {"raw_scores": True}, 422, "'raw_scores' isn't offered"),
    ("/rerank", QUERY | {"query": "LONG", "truncate": False}, 413, "'truncate' is false"),
    ("/explain", ROW | {"endings": ["a"]}, 422, "two or more"),
    ("/explain", ROW | {"endings": ["a b c"] * 30}, 413, "limit of 2,000 endings to score"),
    ("/explain", ROW | {"story": "REFUSE"}, 422, "Too many tokens."),
    ("/predict", None, 405, "Method Not Allowed"),
    ("/docs", None, 404, "/openapi.json lists the routes"),
]


@pytest.mark.parametrize(("route", "body", "status", "cause"), REFUSED, ids=[case[3] for case in REFUSED])
def test_a_refusal_names_its_cause(client, route, body, status, cause):
    found, answer = client.ask(route, body)
    assert found == status and cause in answer["error"] and answer["error_type"] == "Validation", answer


def test_a_request_at_the_limits_is_answered(client):
    assert len(client.ask("/predict", [ROW] * 256)[1]) == 256
    assert len(client.ask("/predict", [ROW | {"endings": ["a"] * 1_000}] * 2)[1]) == 2
    assert client.ask("/predict", json.dumps(ROW).ljust(2_000_000))[0] == 200


def test_a_large_body_is_refused_before_it_ends(client):
    refusal = (413, {"error": "The request has more than the limit of 2,000,000 bytes.", "error_type": "Validation"})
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
        {"error": "The server failed. Its log has the cause.", "error_type": "Backend"},
    )
    assert client.ask("/predict", ROW)[0] == 200


def test_a_token_guards_every_post_and_leaves_health_open():
    with serving(SharedWords(), token="s3cret") as client:
        for route, body in (("/predict", ROW), ("/rerank", QUERY), ("/explain", ROW), ("/check", {"text": STORY})):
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
