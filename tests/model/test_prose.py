"""The `prose` layout: what is read, and that nothing but a candidate's words and its story decides its fit."""

import numpy as np
import pytest
import torch
import transformers
from hypothesis import given, settings
from hypothesis import strategies as st
from tiny_models import TEST, TRAIN

from hf_diffnet import DiffNetForStoryCloze, export_model, load_model
from hf_diffnet.modeling import prose_diffnet
from hf_diffnet.modeling.deberta_diffnet import run_deberta
from hf_diffnet.modeling.sentences_diffnet import plain, prose_sentences, unwrapped

SENTENCES = [sentence for row in TRAIN for sentence in row["story"]]
STORIES = [" ".join(SENTENCES[:count]) for count in (0, 2, 8, 60)]
POOL = [*(row["endings"][0] for row in TRAIN[:5]), "No.", " ".join(SENTENCES[100:130])]
FORMS = [
    "1. {}",
    "12) {}",
    "- {}",
    "* {}",
    "• {}",
    "(b) {}",
    "B. {}",
    "Option 2: {}",
    "**Ending A:** {}",
    "> {}",
    "## {}",
]
FORMS += ["**{}**", "*{}*", "_{}_", "`{}`", '"{}"', "“{}”", "'{}'", '1. **"{}"**', "```\n{}\n```", "\ufeff {}\r\n"]


@pytest.fixture(scope="module")
def system(tiny):
    torch.manual_seed(0)
    settings = {"layout": "prose", "head": "linear", "fit_loss_weight": 1.0, "fault_lines": [[1, -2], [1, 2.5]]}
    model = DiffNetForStoryCloze.from_encoder(tiny.encoder("deberta-v2", nli=True), nli_head=True, **settings)
    for weight in (model.head.score.weight, model.head.faults.weight, model.head.pointer.weight):
        torch.nn.init.normal_(weight, std=0.4)
    return load_model(model)


def judged(system, story, candidates):
    (found,) = system.judge([{"id": "0", "story": [story], "endings": candidates, "label": -1}])
    return found


def test_a_reading_has_the_states_of_one_sequence_in_which_the_story_sees_only_itself(system):
    batch, transformer = (
        system.processor([STORIES[2]], [POOL[:1]], return_tensors="pt"),
        system.model.encoder.transformer,
    )
    ids, before = torch.cat([batch["story_ids"], batch["input_ids"][0]], 1), batch["story_ids"].shape[1]
    order = torch.arange(ids.shape[1])[None]
    mask = ((before <= order.T) | (order < before))[None]
    expected = run_deberta(transformer, {"input_ids": ids}, ids * 0, order, mask, order[:, before:])
    story, reading = (block for block, _ in prose_diffnet._blocks(batch))
    prose_diffnet._Encoder(transformer, system.model.head.pointer.weight, ids.shape[1]).run([story, reading])
    torch.testing.assert_close(reading.states, expected, atol=1e-4, rtol=0)


@settings(max_examples=15)
@given(story=st.sampled_from(STORIES), candidates=st.lists(st.sampled_from(POOL), min_size=1, max_size=6))
def test_a_verdict_depends_on_no_other_candidate_and_no_other_row(system, story, candidates):
    alone = [judged(system, story, [candidate]).logits[0] for candidate in candidates]
    rows = [{"id": "", "story": [text], "endings": candidates} for text in (STORIES[3], story, STORIES[1])]
    assert system.judge(rows)[1].logits == pytest.approx(alone, abs=1e-4)


@pytest.mark.parametrize("room", [1, 150, 400])
def test_a_storys_readings_may_span_passes(system, monkeypatch, room):
    rows = [{"id": "", "story": [text], "endings": POOL} for text in (STORIES[2], STORIES[3], STORIES[2])]
    whole = np.array([found.logits for found in system.judge(rows)])
    monkeypatch.setitem(prose_diffnet.PASS_TOKENS, "cpu", room)
    monkeypatch.setitem(prose_diffnet.BLOCK_TOKENS, "cpu", 100)
    assert np.array([found.logits for found in system.judge(rows)]) == pytest.approx(whole, abs=1e-4)


@given(
    row=st.sampled_from([row for row in TRAIN if row["endings"][0].endswith(".") and '"' not in row["endings"][0]]),
    form=st.sampled_from(FORMS),
    retype=st.sampled_from([str, str.upper, str.lower, str.title, lambda text: text.rstrip(".")]),
)
def test_presentation_changes_no_fit_and_the_text_comes_back_as_it_was(system, row, form, retype):
    texts = [row["endings"][0], form.format(retype(row["endings"][0]))]
    ranked = sorted(system.rank(row["story"], texts), key=lambda found: found["index"])
    assert [found["ending"] for found in ranked] == texts
    assert ranked[1]["fit"] == pytest.approx(ranked[0]["fit"], abs=1e-5)


def test_capitals_come_back_on_the_names_of_the_story(system):
    story = system.processor.story("Ravi lost a key. The key was in Goa.")
    story.token_ids, read = lambda texts: read.extend(texts) or [[5]] * len(texts), []
    story.row(["SO I TOOK RAVI TO GOA. THE KEY WAS THERE", "so i took ravi to goa. the key was there."])
    assert read == ["So I took Ravi to Goa.", "The key was there."] * 2


@pytest.mark.parametrize(
    "text",
    [
        '"Go," she said. "Now."',
        "“Go,” she said. “Now.”",
        "1984 was cold.",
        "3.5 miles on, it rained.",
        "A dog ran.",
        "I. too",
    ],
)
def test_what_belongs_to_the_text_is_kept(text):
    assert unwrapped(text) == unwrapped(f"“{text}”") == unwrapped(f"2. {text}") == text


def test_wrapped_lines_and_typography_change_no_sentence():
    typed = "# One\r\n\r\nMr. Ng said, “It’s _late_--go\r\nhome.” He left.\r\n\r\n* * *\r\n\r\nRain fell."
    expected = ["One", 'Mr. Ng said, "It\'s late—go home."', "He left.", "", "Rain fell."]
    assert list(map(plain, prose_sentences(typed))) == expected


def test_every_token_of_a_long_candidate_is_read_and_its_worst_piece_counts(system):
    row = system.processor.story(STORIES[1]).row([POOL[-1]])
    read = [
        n
        for ids, kinds in zip(row["input_ids"], row["segment_ids"], strict=True)
        for n, k in zip(ids, kinds, strict=True)
        if k == 2
    ]
    assert read == system.processor.token_ids([POOL[-1]])[0] and len(row["owners"]) > 2
    apart = row | {"owners": list(range(1, len(row["owners"]) + 1)), "ending_mask": [[1]] * len(row["owners"])}
    whole, pieces = (table[:, 0] for table in system.run([row, apart]))
    assert whole[0] == pytest.approx(pieces.min(), abs=1e-5) and np.ptp(pieces) > 0.01


def test_a_long_storys_opening_is_recalled_with_no_shared_word_and_a_later_fact_by_its_words(system):
    story = ["Quentin was dead.", *SENTENCES, "They had sold the zeppelin.", *SENTENCES * 3]
    row = system.processor.story(story).row([f"{SENTENCES[40]} The zeppelin flew."])
    recalled = {number for kind, number in zip(row["segment_ids"][1], row["sentence_ids"][1], strict=True) if kind == 1}
    assert row["recalls"] == [0, 1] and {1, len(SENTENCES) + 2} <= recalled


def test_a_long_story_is_read_once(system):
    story, shapes = " ".join(SENTENCES * 3), []
    layer = system.model.encoder.transformer.encoder.layer[0].intermediate
    with layer.register_forward_hook(lambda _, given, __: shapes.append(len(given[0]))):
        ranked = system.rank(story, [f"He won {n} times." for n in range(200)])
    row = system.processor.story(story).row([found["ending"] for found in ranked])
    tokens = len(row["story_ids"]) + sum(map(len, row["input_ids"]))
    assert max(shapes) < 2400 and tokens <= sum(shapes) < tokens + 32 * len(shapes)
    assert not any(found["cut"] for found in ranked)


@given(story=st.text(max_size=60), candidates=st.lists(st.text(max_size=30), min_size=1, max_size=3))
def test_any_text_gets_a_fit_and_a_conflict_quotes_it(system, story, candidates):
    found = judged(system, story, candidates)
    for candidate, fit, conflict in zip(candidates, found.fit, found.conflicts, strict=True):
        assert 0 <= fit <= 1
        if conflict:
            assert conflict["text"] in candidate and conflict["earlier"] in story
            assert fit <= 1 - conflict["probability"] + 1e-6


@pytest.mark.slow
def test_the_pipeline_and_an_export_give_the_same_fits_and_conflicts(system, tmp_path):
    system.model.save_pretrained(tmp_path / "model")
    export_model(tmp_path / "model", tmp_path / "onnx")
    rows = [{"story": story, "endings": POOL + TEST[0]["endings"]} for story in STORIES]
    expected = list(system.predict(rows))
    assert sum(conflict is not None for row in expected for conflict in row["conflicts"]) > 5
    pick = transformers.pipeline("story-cloze", model=str(tmp_path / "model"))
    for answers in (pick(rows, batch_size=3), load_model(tmp_path / "onnx").predict(rows)):
        for found, right in zip(answers, expected, strict=True):
            assert found["fit"] == pytest.approx(right["fit"], abs=1e-4)
            assert found["conflicts"] == [one and pytest.approx(one, abs=1e-4) for one in right["conflicts"]]


def test_the_layout_refuses_another_encoder(tiny):
    with pytest.raises(ValueError, match="takes DeBERTa-v3, not bert"):
        DiffNetForStoryCloze.from_encoder(tiny.encoder(), layout="prose", head="linear", fit_loss_weight=1.0)
