from contextlib import nullcontext
from functools import partial

import pytest
import torch
from tiny_models import FAMILIES, TRAIN, logits_of
from torch.nn import functional

from hf_diffnet import DiffNetForStoryCloze
from hf_diffnet.modeling import onednn_diffnet

STORIES, ENDINGS = ([row[key] for row in TRAIN[:12]] for key in ("story", "endings"))


@pytest.fixture
def convolved(monkeypatch):
    """On any processor, take oneDNN's path, and list the tokens of each convolution."""
    sizes, stock = [], functional.conv2d
    monkeypatch.setattr(onednn_diffnet, "onednn_is_faster", lambda: True)
    monkeypatch.setattr(
        functional, "conv2d", lambda x, *rest, **how: sizes.append(x.shape[2]) or stock(x, *rest, **how)
    )
    return sizes


@pytest.mark.parametrize("layout", ["ending-story", "shared"])
@pytest.mark.parametrize("family", FAMILIES)
def test_a_batch_scored_by_convolutions_has_the_scores_of_its_rows_alone(tiny, convolved, family, layout):
    torch.manual_seed(0)
    model = DiffNetForStoryCloze.from_encoder(tiny.encoder(family), layout=layout)
    alone = torch.cat([logits_of(model, [story], [endings]) for story, endings in zip(STORIES, ENDINGS, strict=True)])
    assert not convolved
    torch.testing.assert_close(logits_of(model, STORIES, ENDINGS), alone, atol=2e-5, rtol=0)
    assert convolved


def test_onednn_gives_the_stock_product_at_a_real_encoders_size(convolved):
    torch.manual_seed(0)
    layer, states = torch.nn.Linear(384, 1536), torch.randn(70, 5, 384).transpose(0, 1)
    with torch.no_grad():
        with onednn_diffnet.faster_products(states):
            found = layer(states)
        torch.testing.assert_close(found, layer(states))
    assert convolved == [350]


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="this torch has no oneDNN")
@pytest.mark.parametrize("threads", [1, 2])
def test_the_convolution_reaches_onednn_on_any_number_of_threads(convolved, request, threads):
    request.addfinalizer(partial(torch.set_num_threads, torch.get_num_threads()))
    torch.set_num_threads(threads)
    layer, states = torch.nn.Linear(384, 384), torch.randn(256, 384)
    with torch.profiler.profile() as profile, torch.no_grad(), onednn_diffnet.faster_products(states):
        layer(states)
    assert "aten::mkldnn_convolution" in {event.name for event in profile.events()}


@pytest.mark.parametrize("case", ["gradients", "autocast", "bf16 weights", "oneDNN off", "another processor"])
def test_anything_but_float32_scoring_keeps_the_stock_product(tiny, convolved, monkeypatch, case):
    model = DiffNetForStoryCloze.from_encoder(tiny.encoder())
    model.to(torch.bfloat16 if case == "bf16 weights" else torch.float32)
    monkeypatch.setattr(onednn_diffnet, "onednn_is_faster", lambda: case != "another processor")
    monkeypatch.setattr(torch.backends.mkldnn, "enabled", case != "oneDNN off")
    with torch.set_grad_enabled(case == "gradients"), torch.autocast("cpu") if case == "autocast" else nullcontext():
        model(**model.processor(STORIES, ENDINGS, return_tensors="pt"))
    assert not convolved


@pytest.mark.parametrize(("seconds", "chosen"), [(0.5, True), (0.9, False), (2.0, False)])
def test_onednn_is_chosen_only_where_it_is_clearly_faster(monkeypatch, seconds, chosen):
    stalls = iter([9.0] * 3 + [0.0] * 99)  # a busy machine's first rounds
    monkeypatch.setattr(
        onednn_diffnet,
        "_seconds",
        lambda product, *_: next(stalls) + (1.0 if product is functional.linear else seconds),
    )
    assert onednn_diffnet.onednn_is_faster.__wrapped__() is chosen


def test_debertas_batches_come_in_few_sizes_so_that_onednns_kernels_dont_pile_up(tiny, convolved):
    model = DiffNetForStoryCloze.from_encoder(tiny.encoder("deberta-v2"), layout="shared")
    for count in range(8, 13):
        logits_of(model, STORIES[:count], ENDINGS[:count])
    assert {size % 32 for size in convolved} == {0}
