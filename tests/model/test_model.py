import json
import shutil
from functools import cache

import pytest
import torch
import transformers
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors.torch import save_file
from tiny_models import ENDINGS, FAMILIES, STORIES, TRAIN, logits_of, weights_of

from hf_diffnet import DiffNetConfig, DiffNetForStoryCloze
from hf_diffnet.modeling.bilstm_diffnet import BiLSTM
from hf_diffnet.reproduction.tables import ROWS, TABLES
from hf_diffnet.training.networks import new_bilstm

FORMS = [(family, layout) for family in FAMILIES for layout in ("ending-story", "shared")]
FORMS += [("bert", "story-ending"), ("bilstm", None), ("bilstm-bert", None)]
texts = st.lists(st.sampled_from(["the", "tap", "She", "ran", "home.", "zzq", "🙂"]), min_size=1, max_size=7).map(
    " ".join
)
rows = st.tuples(st.one_of(st.just(""), texts), st.lists(texts, min_size=2, max_size=4))


@cache
def build(tiny, family, layout, **changes):
    torch.manual_seed(1)
    if layout is None:
        return new_bilstm(tiny.recipe(family, **changes), TRAIN[:20]).eval()
    return DiffNetForStoryCloze.from_encoder(tiny.encoder(family), layout=layout, **changes)


def without_gradient(model):
    model.zero_grad()
    model(**model.processor(STORIES, ENDINGS, labels=[0, 2, 1], return_tensors="pt")).loss.backward()
    trainable = [(name, weight) for name, weight in model.named_parameters() if weight.requires_grad]
    assert trainable
    # A key's bias shifts a whole row of attention scores, so its gradient is zero but for rounding.
    cancels = ("key.bias", "k_lin.bias")
    return [
        n
        for n, w in trainable
        if w.grad is None or not w.grad.isfinite().all() or not (w.grad.any() or n.endswith(cancels))
    ]


@pytest.mark.parametrize("form", FORMS)
@settings(max_examples=8)
@given(rows, st.lists(rows, min_size=1, max_size=2), st.randoms(use_true_random=False))
def test_order_padding_and_other_rows_change_no_score(tiny, form, row, others, random):
    model, (story, endings) = build(tiny, *form), row
    alone = logits_of(model, [story], [endings])[0]
    order = random.sample(range(len(endings)), len(endings))
    stories, candidates = zip(*others, (story, [endings[k] for k in order]), strict=True)
    together = logits_of(model, stories, candidates)[-1]
    torch.testing.assert_close(together[: len(endings)], alone[order], atol=2e-5, rtol=0)
    assert together.softmax(-1)[len(endings) :].sum() == 0


@pytest.mark.parametrize("form", FORMS)
def test_scores_depend_on_the_story_and_on_the_other_ending(tiny, form):
    model = build(tiny, *form)
    stories = ["The tap dripped.", "He ran home to the tap.", "The tap dripped."]
    first = logits_of(model, stories, [["He ran home.", "No."]] * 2 + [["He ran home.", "He ran."]])[:, 0]
    assert abs(first[0] - first[1]) > 1e-5 and first[0] != first[2]


@pytest.mark.parametrize("form", FORMS)
def test_every_trainable_parameter_gets_a_gradient(tiny, form):
    assert without_gradient(build(tiny, *form)) == []


@pytest.mark.parametrize("name", TABLES["ablations"])
def test_every_ablation_trains_all_its_parameters_and_differs_from_the_full_model(tiny, name):
    changes = {key: tuple(value) if isinstance(value, list) else value for key, value in ROWS[name].changes.items()}
    model, full = build(tiny, "bilstm", None, **changes), build(tiny, "bilstm", None)
    batch = model.processor(STORIES, ENDINGS, labels=[0, 2, 1], return_tensors="pt")
    assert without_gradient(model) == []
    assert (model(**batch).loss != full(**batch).loss) == (name != "bilstm")


@pytest.mark.parametrize("changes", [{"head": "linear"}, {"match_module": True}, {"attention": "sharp"}])
@pytest.mark.parametrize("layout", ["ending-story", "shared"])
def test_other_heads_train_on_a_transformer(tiny, changes, layout):
    model = build(tiny, "deberta-v2", layout, **changes)
    assert without_gradient(model) == []
    torch.testing.assert_close(logits_of(model)[1], logits_of(model, STORIES[1:2], ENDINGS[1:2])[0], atol=2e-5, rtol=0)


@pytest.mark.parametrize("form", FORMS)
def test_the_auto_classes_load_a_saved_model_with_the_same_scores(tiny, form, tmp_path):
    model = build(tiny, *form)
    model.save_pretrained(tmp_path)
    batch = transformers.AutoProcessor.from_pretrained(tmp_path)(stories=STORIES, endings=ENDINGS, return_tensors="pt")
    for auto in (transformers.AutoModel, transformers.AutoModelForMultipleChoice):
        with torch.no_grad():
            torch.testing.assert_close(
                auto.from_pretrained(tmp_path)(**batch).logits, logits_of(model), atol=1e-6, rtol=0
            )
    assert not [file.name for file in tmp_path.glob("*.json") if str(tiny.root) in file.read_text()]


@pytest.mark.parametrize("family", FAMILIES)
def test_the_encoder_gives_the_stock_models_states(tiny, family):
    # Long enough for DeBERTa's logarithmic position buckets.
    story, endings = " ".join(TRAIN[0]["story"] + TRAIN[1]["story"]), ENDINGS[0]
    model = build(tiny, family, "ending-story")
    pair = model.processor.tokenizer(
        endings, [story] * 2, padding=True, return_token_type_ids=True, return_tensors="pt"
    )
    stock = transformers.AutoModel.from_pretrained(tiny.encoder(family))(**pair).last_hidden_state
    batch = model.processor([story], [endings], return_tensors="pt")
    encoded = model.encoder(batch)
    assert batch["input_ids"][0].tolist() == pair["input_ids"].tolist()
    torch.testing.assert_close(encoded.summary[0], stock[:, 0], atol=2e-5, rtol=0)
    torch.testing.assert_close(encoded.endings[0, 1], stock[1, 1 : 1 + encoded.endings.shape[2]], atol=2e-5, rtol=0)


@pytest.mark.parametrize("family", FAMILIES)
def test_the_shared_layout_with_one_ending_is_the_stock_pair(tiny, family):
    from hf_diffnet.modeling.layouts_diffnet import shared

    model = build(tiny, family, "shared")
    tokenizer = model.processor.tokenizer
    story, ending = tokenizer(["It was late.", "We got wet."], add_special_tokens=False)["input_ids"]
    encoded = model.encoder(model.processor.pad([shared(story, [ending], model.processor.template)]))
    pair = tokenizer("It was late.", "We got wet.", return_token_type_ids=True, return_tensors="pt")
    stock = transformers.AutoModel.from_pretrained(tiny.encoder(family))(**pair).last_hidden_state[0]
    torch.testing.assert_close(encoded.summary[0, 0], stock[0], atol=2e-5, rtol=0)
    torch.testing.assert_close(encoded.endings[0, 0], stock[-1 - len(ending) : -1], atol=2e-5, rtol=0)


@pytest.mark.parametrize("layout", ["ending-story", "shared"])
def test_scoring_with_deberta_spends_no_feed_forward_work_on_padding(tiny, layout):
    model, tokens = build(tiny, "deberta-v2", layout), []
    batch = model.processor(STORIES[:2], [ENDINGS[0], ["No.", "He ran home to the tap."]], return_tensors="pt")
    feed_forward = model.encoder.layers()[0].intermediate
    with feed_forward.register_forward_pre_hook(lambda _, inputs: tokens.append(inputs[0].shape[:-1].numel())):
        model(**batch)
    assert tokens == [batch["attention_mask"].sum()] and not batch["attention_mask"].all()


@pytest.mark.parametrize("family", FAMILIES)
def test_an_untrained_nli_model_scores_the_odds_against_contradiction(tiny, family):
    from hf_diffnet import load_model

    folder = tiny.encoder(family, nli=True)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    pair = tokenizer(["He ran."] * 3, ENDINGS[1], padding=True, return_token_type_ids=True, return_tensors="pt")
    contradiction = transformers.AutoModelForSequenceClassification.from_pretrained(folder)(**pair).logits.softmax(-1)[
        :, 2
    ]
    odds = (1 - contradiction) / contradiction
    found = load_model(folder).score([{"story": "He ran.", "endings": ENDINGS[1]}])[0]
    assert found == pytest.approx((odds / odds.sum()).tolist(), abs=1e-4)


def test_the_bilstm_equals_pytorchs_on_an_unpadded_row():
    ours, stock = BiLSTM(3, 4), torch.nn.LSTM(3, 4, bidirectional=True, batch_first=True)
    stock.load_state_dict(
        ours.forwards.state_dict() | {k + "_reverse": v for k, v in ours.backwards.state_dict().items()}
    )
    vectors = torch.randn(1, 6, 3)
    torch.testing.assert_close(ours(vectors, torch.arange(6)[None] < 4)[:, :4], stock(vectors[:, :4])[0])


def test_the_bilstm_starts_as_keras_would(tiny):
    lstm = build(tiny, "bilstm", None).encoder.ending_lstm.forwards
    assert (lstm.bias_ih_l0 + lstm.bias_hh_l0).tolist() == [0] * 6 + [1] * 6 + [0] * 12
    torch.testing.assert_close(lstm.weight_hh_l0.T @ lstm.weight_hh_l0, torch.eye(6))


def test_the_loss_is_cross_entropy_plus_cosine_plus_l2(tiny):
    model = build(tiny, "bilstm", None)
    batch = model.processor(STORIES[:1], ENDINGS[:1], labels=[1], return_tensors="pt")
    scores, outputs = model.head(model.encoder(batch), batch["ending_mask"].bool())
    l2 = 0.001 * (model.get_input_embeddings().weight ** 2).sum()
    expected = -scores.log_softmax(-1)[0, 1] + torch.cosine_similarity(outputs[0, 0], outputs[0, 1], 0) + l2
    torch.testing.assert_close(model(**batch).loss, expected)


@pytest.mark.parametrize("form", [("bert", "ending-story"), ("roberta", "shared"), ("deberta-v2", "shared")])
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_gives_no_nan_and_nearly_the_same_scores(tiny, form, dtype):
    model = build(tiny, *form)
    exact = logits_of(model).softmax(-1)
    with torch.autocast("cpu", dtype):
        torch.testing.assert_close(logits_of(model).softmax(-1), exact, atol=0.02, rtol=0)
        assert without_gradient(model) == []
    halved = DiffNetForStoryCloze.from_encoder(tiny.encoder(form[0]), layout=form[1]).to(dtype)
    assert halved(**model.processor(STORIES, ENDINGS, labels=[0, 2, 1], return_tensors="pt")).loss.isfinite()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            lambda batch: {"input_ids": batch["input_ids"][0]},
            r"input_ids has shape .* must have \(stories, endings, tokens\)",
        ),
        (lambda batch: {"attention_mask": batch["attention_mask"][..., 1:]}, "tokens where input_ids has"),
        (lambda batch: {"ending_mask": None}, "ending_mask is missing"),
        (lambda batch: {"labels": torch.tensor([0, 1])}, "2 stories where input_ids has 3"),
        (lambda batch: {"labels": torch.tensor([2, 2, 1])}, r"labels\[0\] is 2, and that story has 2 endings"),
    ],
)
def test_wrong_tensors_are_named(tiny, change, message):
    model = build(tiny, "bert", "ending-story")
    batch = dict(model.processor(STORIES, ENDINGS, return_tensors="pt"))
    with pytest.raises(ValueError, match=message):
        model(**batch | change(batch))


def test_the_default_config_is_bert_large():
    encoder = DiffNetConfig().transformer_config()
    assert (encoder.model_type, encoder.hidden_size, encoder.num_hidden_layers) == ("bert", 1024, 24)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"atention": "dot"}, "Did you mean 'attention'"),
        ({"layout": "x"}, "shared"),
        ({"format_version": 2}, "Upgrade"),
    ],
)
def test_a_wrong_setting_is_refused(settings, message):
    with pytest.raises(ValueError, match=message):
        DiffNetConfig(**settings)


def test_a_folder_that_lacks_a_tensor_is_refused_not_filled_at_random(tiny, tmp_path):
    folder = shutil.copytree(tiny.trained(), tmp_path / "model")
    save_file(
        {k: v.clone() for k, v in weights_of(tiny.trained()).items() if "score" not in k}, folder / "model.safetensors"
    )
    with pytest.raises(ValueError, match="head.score.weight"):
        transformers.AutoModel.from_pretrained(folder)


def test_a_key_that_a_later_transformers_writes_is_no_obstacle(tiny, tmp_path):
    config = json.loads((tiny.trained() / "config.json").read_text())
    (tmp_path / "config.json").write_text(json.dumps(config | {"new_key": 1}))
    assert transformers.AutoConfig.from_pretrained(tmp_path).layout == "shared"


@pytest.mark.hub_model
def test_the_real_deberta_matches_its_stock_classifier():
    name = "cross-encoder/nli-deberta-v3-xsmall"
    model = DiffNetForStoryCloze.from_encoder(name, nli_head=True, head="linear", layout="story-ending")
    torch.nn.init.zeros_(model.head.score.weight)
    story = " ".join(sentence for row in TRAIN[:5] for sentence in row["story"])
    pair = model.processor.tokenizer([story] * 2, TRAIN[4]["endings"], padding=True, return_tensors="pt")
    with torch.no_grad():
        stock = transformers.AutoModelForSequenceClassification.from_pretrained(name)(**pair).logits
    assert pair["input_ids"].shape[1] > 128
    expected = stock[:, 1:].logsumexp(-1) - stock[:, 0]
    torch.testing.assert_close(logits_of(model, [story], [TRAIN[4]["endings"]])[0], expected, atol=1e-3, rtol=0)
