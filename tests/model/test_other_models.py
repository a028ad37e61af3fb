"""Stock models and functions as MODEL, each against a plain loop over the stock model."""

import numpy as np
import pytest
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st
from tiny_models import ROWS, TEST, make_tokenizer

from hf_diffnet import ModelError, evaluate_model, explain, load_examples, load_model
from hf_diffnet.systems import causal

SMALL = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "initializer_range": 0.3}
LLAMA = {"intermediate_size": 32, "num_key_value_heads": 2}
OWN = {
    "llama": LLAMA,
    "mistral": LLAMA | {"sliding_window": 12},
    "gemma2": LLAMA | {"head_dim": 8, "final_logit_softcapping": 2.0},
    "bart": {"decoder_layers": 1, "decoder_attention_heads": 2, "init_std": 0.3, "decoder_start_token_id": 2},
    "xlnet": {"d_head": 8, "d_inner": 32},
    "albert": {"embedding_size": 16},
    "electra": {"embedding_size": 16},
}
NLI = {0: "entailment", 1: "neutral", 2: "contradiction"}
EXAMPLES = load_examples(ROWS) + TEST[:3]


def stock(task, family, folder=None, **settings):
    tokenizer = make_tokenizer(family, plain=task == "CausalLM")
    tokens = {"vocab_size": len(tokenizer), "pad_token_id": 1, "bos_token_id": 0, "eos_token_id": 2}
    settings = SMALL | tokens | {"max_position_embeddings": 128} | OWN.get(family, {}) | settings
    if family == "xlnet":  # it has no limit
        del settings["max_position_embeddings"]
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(family, **settings)
    model = getattr(transformers, f"AutoModelFor{task}").from_config(config).eval()
    if folder:
        model.save_pretrained(folder)
        tokenizer.save_pretrained(folder)
    return model, tokenizer


@torch.no_grad()
def likelihood(model, tokenizer, story, ending, room=128):
    context, tokens = tokenizer(story).input_ids or [0], tokenizer(ending).input_ids
    ids = (context + tokens)[-room - 1 :]
    each = model(torch.tensor([ids[:-1]])).logits[0, -len(tokens) :].log_softmax(-1)
    return float(each[range(len(tokens)), tokens].sum())


def likelihoods(model, tokenizer, row, **room):
    return [likelihood(model, tokenizer, " ".join(row["story"]), ending, **room) for ending in row["endings"]]


@pytest.mark.parametrize(
    ("family", "shares"),
    [("gpt2", True), ("llama", True), ("mistral", True), ("gemma2", True), ("bloom", False), ("mamba", False)],
)
def test_a_causal_model_gives_each_ending_its_log_likelihood_after_the_story(family, shares, tmp_path):
    model, tokenizer = stock("CausalLM", family, tmp_path)
    system = load_model(tmp_path, tokenizer=tokenizer)
    assert bool(system.longest_shared) == shares
    rows = [*EXAMPLES, {**EXAMPLES[1], "story": []}]
    for row, found in zip(rows, system.logits(rows), strict=True):
        assert found == pytest.approx(likelihoods(model, tokenizer, row), abs=1e-3)


@pytest.mark.parametrize("scoring", ["per-char", "per-token", "pmi"])
def test_each_scoring_is_its_formula(scoring):
    model, tokenizer = stock("CausalLM", "gpt2")
    row = EXAMPLES[0]
    sums, alone = (np.array(likelihoods(model, tokenizer, one)) for one in (row, {**row, "story": []}))
    expected = {
        "per-char": sums / [len("He fixed it."), len("The tap was never there at all.")],
        "per-token": sums / [len(tokenizer(ending).input_ids) for ending in row["endings"]],
        "pmi": sums - alone,
    }
    (found,) = load_model(model, tokenizer=tokenizer, scoring=scoring).logits([row])
    assert found == pytest.approx(expected[scoring], abs=1e-3)


def test_the_story_is_read_once_and_logits_come_a_bounded_number_at_a_time(monkeypatch):
    model, tokenizer = stock("CausalLM", "gemma2")
    system, row = load_model(model, tokenizer=tokenizer), TEST[0]
    expected, read, made = likelihoods(model, tokenizer, row), [], []
    monkeypatch.setattr(causal, "MAX_LOGITS", 5 * len(tokenizer))
    model.get_input_embeddings().register_forward_hook(lambda _, ids, __: read.append(ids[0].numel()))
    model.lm_head.register_forward_hook(lambda _, __, logits: made.append(logits.shape[1]))
    assert system.logits([row])[0] == pytest.approx(expected, abs=1e-3)
    story, endings = (len(tokenizer(" ".join(row[part])).input_ids) for part in ("story", "endings"))
    assert (max(made), sum(made), read[0]) == (5, endings, story + endings - 2)


@pytest.fixture(scope="module")
def short_gpt2():
    return stock("CausalLM", "gpt2", max_position_embeddings=24)


@given(st.lists(st.integers(1, 12), min_size=2, max_size=5), st.integers(0, 30))
def test_a_long_row_loses_the_start_of_its_story_and_is_counted(short_gpt2, sizes, length):
    model, tokenizer = short_gpt2
    story = " ".join("abcdefghij"[at % 10] for at in range(length))
    row = {"story": [story], "endings": [" ".join("xyzwv"[at] * size) for at, size in enumerate(sizes)]}
    (found,) = load_model(model, tokenizer=tokenizer).judge([row])
    assert found.logits == pytest.approx(likelihoods(model, tokenizer, row, room=24), abs=1e-3)
    assert found.cut == [max(length, 1) + size > 25 for size in sizes]


@torch.no_grad()
def pair_logits(model, tokenizer, row):
    batch = tokenizer([" ".join(row["story"])] * len(row["endings"]), row["endings"], padding=True, return_tensors="pt")
    is_choice = "MultipleChoice" in type(model).__name__
    return model(**{name: value[None] if is_choice else value for name, value in batch.items()}).logits


@pytest.mark.parametrize(
    ("task", "family", "labels"),
    [
        ("MultipleChoice", "bert", NLI),
        ("MultipleChoice", "roberta", {0: "a", 1: "b"}),
        ("SequenceClassification", "bert", {0: "LABEL_0"}),
    ],
)
def test_a_multiple_choice_model_or_a_cross_encoder_gives_its_own_logits(task, family, labels, tmp_path):
    model, tokenizer = stock(task, family, tmp_path, id2label=labels, intermediate_size=32)
    for source in (tmp_path, type(model).from_pretrained(tmp_path).train()):
        for row, found in zip(EXAMPLES, load_model(source).logits(EXAMPLES), strict=True):
            assert found == pytest.approx(pair_logits(model, tokenizer, row).flatten().tolist(), abs=1e-4)
    assert source.training


@pytest.mark.parametrize(
    ("family", "labels"),
    [
        *((family, NLI) for family in ("bart", "modernbert", "electra", "albert")),
        ("bert", {0: "not_entailment", 1: "entailment"}),
    ],
)
def test_any_nli_model_prefers_the_ending_that_contradicts_least(family, labels, tmp_path):
    model, tokenizer = stock("SequenceClassification", family, tmp_path, id2label=labels, intermediate_size=32)
    for row, found in zip(EXAMPLES, load_model(tmp_path).logits(EXAMPLES), strict=True):
        against = pair_logits(model, tokenizer, row).double().softmax(-1)[:, 2 if labels == NLI else 0]
        assert found == pytest.approx(((1 - against) / against).log().tolist(), abs=1e-3)


def test_a_pair_that_is_too_long_loses_the_start_of_its_story():
    model, tokenizer = stock("MultipleChoice", "roberta", intermediate_size=32)
    system = load_model(model, tokenizer=tokenizer)
    long, fitting = ({"story": [start + "b " * 120], "endings": ["x y", "y x"]} for start in ("a " * 500, ""))
    found = system.judge([long, fitting])
    assert [one.cut for one in found] == [[True, True], [False, False]]
    assert found[0].logits == pytest.approx(found[1].logits, abs=1e-5)


def test_a_long_ending_leaves_the_story_half_of_the_room():
    model, tokenizer = stock("MultipleChoice", "bert", intermediate_size=32)
    rows = [{"story": ["a " * 99 + "b " * 63], "endings": ["x " * 62 + "y " * 500]}]
    rows += [{"story": ["b c"], "endings": ["x " * 123 + "y " * 500]}]
    kept = [{"story": ["b " * 63], "endings": ["x " * 62]}, {"story": ["b c"], "endings": ["x " * 123]}]
    for found, row in zip(load_model(model, tokenizer=tokenizer).logits(rows), kept, strict=True):
        assert found == pytest.approx(pair_logits(model, tokenizer, row)[0].tolist(), abs=1e-5)


@pytest.mark.parametrize(("family", "pads"), [("xlnet", False), ("fnet", False), ("bert", True), ("gpt2", True)])
def test_a_classifier_that_reads_its_padding_gets_none(family, pads):
    model, tokenizer = stock("SequenceClassification", family, num_labels=1, intermediate_size=32)
    system = load_model(model, tokenizer=tokenizer)
    for row, found in zip(EXAMPLES, system.logits(EXAMPLES), strict=True):
        alone = [pair_logits(model, tokenizer, row | {"endings": [ending]}).item() for ending in row["endings"]]
        assert found == pytest.approx(alone, abs=1e-4)
    assert system.pads == pads


@pytest.mark.parametrize("task", ["CausalLM", "SequenceClassification"])
def test_a_stock_model_offloaded_to_disk_scores_the_same_and_one_in_memory_saves(task, tmp_path):
    model, tokenizer = stock(task, "llama", num_labels=1)
    (system := load_model(model, tokenizer=tokenizer)).save_pretrained(tmp_path / "saved")
    places = {"model": "disk", "lm_head" if task == "CausalLM" else "score": "cpu"}
    offloaded = type(model).from_pretrained(tmp_path / "saved", device_map=places, offload_folder=tmp_path)
    assert offloaded.device.type == "meta"
    found = load_model(offloaded, tokenizer=tokenizer).logits(EXAMPLES)
    assert np.concatenate(found) == pytest.approx(np.concatenate(system.logits(EXAMPLES)), abs=1e-3)


def test_attention_that_takes_no_mask_of_ours_is_never_given_one():
    def like_flash(module, query, key, value, mask, **_):
        assert mask is None
        return torch.nn.functional.scaled_dot_product_attention(query, key, value, is_causal=True).transpose(1, 2), None

    model, tokenizer = stock("CausalLM", "llama")
    expected = likelihoods(model, tokenizer, EXAMPLES[0])
    transformers.AttentionInterface.register("without_mask", like_flash)
    model.set_attn_implementation("without_mask")
    assert load_model(model, tokenizer=tokenizer).logits(EXAMPLES)[0] == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("method", ["PromptTuningConfig", "PrefixTuningConfig", "LoraConfig"])
def test_a_causal_model_with_a_peft_adapter_scores_as_peft_does_in_memory_and_from_its_folder(method, tmp_path):
    import peft

    model, tokenizer = stock("CausalLM", "llama", tmp_path / "base")
    own = {"init_lora_weights": False} if method == "LoraConfig" else {"num_virtual_tokens": 3}
    config = getattr(peft, method)(task_type="CAUSAL_LM", **own)
    adapted = peft.get_peft_model(type(model).from_pretrained(tmp_path / "base"), config).eval()
    adapted.save_pretrained(tmp_path / "adapter")
    rows = [*EXAMPLES[:2], {"story": ["a b c " * 50], "endings": ["x y", "y x"]}]
    expected = [likelihoods(adapted, tokenizer, row, room=128 - own.get("num_virtual_tokens", 0)) for row in rows]
    assert expected[0] != pytest.approx(likelihoods(model, tokenizer, rows[0]), abs=1e-2)
    for source in (adapted, tmp_path / "adapter"):
        found = load_model(source, tokenizer=tokenizer).logits(rows)
        assert np.concatenate(found) == pytest.approx(sum(expected, []), abs=1e-3)


def test_running_out_of_memory_while_scoring_is_one_line(tiny, cli, monkeypatch):
    def exhausted(*_):
        raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB.")

    folder = tiny.trained()
    monkeypatch.setattr("hf_diffnet.systems.diffnet.DiffNetSystem.pad", exhausted)
    status, _, error = cli("predict", folder, "--data", "sample:test")
    assert status == 2 and error.startswith("Error: Out of memory") and error.count("\n") == 1


def test_a_model_that_scores_no_endings_is_refused_with_what_would_do(tmp_path):
    stock("SequenceClassification", "bert", tmp_path / "sentiment", intermediate_size=32)
    with pytest.raises(ModelError, match="BertForSequenceClassification model, which scores no endings"):
        load_model(tmp_path / "sentiment")
    stock("CausalLM", "bert", tmp_path / "masked", intermediate_size=32)
    with pytest.raises(ModelError, match="not a causal language model"):
        load_model(tmp_path / "masked")
    with pytest.raises(ModelError, match="tokenizer is unknown"):
        load_model(stock("CausalLM", "gpt2")[0])


def test_a_function_is_a_model():
    def longest(story, endings):
        assert isinstance(story, str)
        return [len(ending) for ending in endings]

    rows = [row for row in TEST if len(row["endings"]) == 2]
    leads = [len(row["endings"][row["label"]]) - len(row["endings"][1 - row["label"]]) for row in rows]
    assert evaluate_model(longest, rows)["accuracy"] == pytest.approx(np.mean((np.sign(leads) + 1) / 2))
    assert explain(longest, ROWS[0]).to_dict()["stories"][0]["words"][0][1]["effect"] == pytest.approx(len(" fixed"))


@pytest.mark.parametrize("scores", [[1.0], 0.5, None, ["a", "b"], [0.0, float("nan")], [0.0, float("inf")]])
def test_a_function_that_gives_no_score_for_each_ending_is_refused_with_the_row(scores):
    with pytest.raises(ModelError, match="for the row with id '0'"):
        load_model(lambda *_: scores).score(ROWS[0])


def test_the_commands_take_a_causal_model_and_say_when_a_scoring_is_ignored(tiny, cli):
    words = ["--data", "sample:test", "--json"]
    outputs = [cli("predict", tiny.encoder("gpt2"), *words, "--scoring", name)[1] for name in ("sum", "per-char")]
    assert [len(output.splitlines()) for output in outputs] == [40, 40] and outputs[0] != outputs[1]
    with pytest.warns(UserWarning, match="--scoring is for a causal language model"):
        assert cli("evaluate", tiny.trained(), *words, "--scoring", "pmi")[0] == 0
