"""The recipe for a tiny model of every kind."""

import csv
import string
from collections import Counter

import numpy as np
import pytest
import torch
import transformers
from safetensors.torch import load_file
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors

import hf_diffnet
from hf_diffnet.modeling.words_diffnet import split_words

FAMILIES = ["bert", "roberta", "xlm-roberta", "distilbert", "deberta-v2"]
KINDS = ["transformer", "bilstm", "bilstm-bert", "style", "lm", "pmi", "style-lm"]
TRAIN, TEST = hf_diffnet.load_examples("sample:train"), hf_diffnet.load_examples("sample:test")
STORIES = [
    ["The tap dripped all night.", "She called her brother."],
    "He ran.",
    ["It was late.", "We left.", "It rained."],
]
ENDINGS = [
    ["He fixed it.", "The tap was never there at all."],
    ["He won.", "He sat.", "No."],
    ["We got wet.", "We had lunch."],
]
ROWS = [{"story": story, "endings": endings} for story, endings in zip(STORIES, ENDINGS, strict=True)]

_COUNTS = Counter(word for row in TRAIN for text in row["story"] + row["endings"] for word in split_words(text.lower()))
_DEBERTA = {
    "relative_attention": True,
    "position_buckets": 16,
    "share_att_key": True,
    "pos_att_type": ["p2c", "c2p"],
    "norm_rel_ebd": "layer_norm",
    "position_biased_input": False,
    "pooler_hidden_size": 16,
}


def make_tokenizer(family, plain=False):
    letters = string.ascii_lowercase + string.digits + string.punctuation
    pieces = ["[CLS]", "[PAD]", "[SEP]", "[UNK]", *letters, *("##" + letter for letter in letters), *_COUNTS]
    vocabulary = {piece: index for index, piece in enumerate(dict.fromkeys(pieces))}
    backend = Tokenizer(models.WordPiece(vocabulary, unk_token="[UNK]"))
    backend.normalizer, backend.pre_tokenizer = normalizers.BertNormalizer(), pre_tokenizers.BertPreTokenizer()
    pair = "[CLS] $A [SEP] [SEP] $B [SEP]" if "roberta" in family else "[CLS] $A [SEP] $B:1 [SEP]:1"
    if not plain:
        backend.post_processor = processors.TemplateProcessing("[CLS] $A [SEP]", pair, [("[CLS]", 0), ("[SEP]", 2)])
    special = {
        "cls_token": "[CLS]",
        "bos_token": "[CLS]",
        "pad_token": "[PAD]",
        "sep_token": "[SEP]",
        "unk_token": "[UNK]",
    }
    return transformers.PreTrainedTokenizerFast(tokenizer_object=backend, **special)


_HEADER = [
    "InputStoryid",
    *(f"InputSentence{n}" for n in range(1, 5)),
    "RandomFifthSentenceQuiz1",
    "RandomFifthSentenceQuiz2",
]


def write_official(path, rows, answers=True):
    with open(path, "w", newline="", encoding="utf-8") as file:
        lines = [
            [r["id"], *r["story"], *r["endings"], *[r["label"] + 1] * answers] for r in rows if len(r["story"]) == 4
        ]
        csv.writer(file).writerows([_HEADER + ["AnswerRightEnding"] * answers, *lines])


def logged(at, row, scores, **changes):
    """A line of a harness log."""
    context = f"Story: {' '.join(row['story'])}\nNext:"
    return {
        "doc_id": at,
        "doc": {"text": row["story"]},
        "target": str(row["label"]),
        "arguments": {f"gen_args_{n}": {"arg_0": context, "arg_1": f" {e}"} for n, e in enumerate(row["endings"])},
        "filtered_resps": [[str(score), "False"] for score in scores],
    } | changes


def weights_of(folder):
    return load_file(folder / "model.safetensors")


def same_weights(first, second):
    first, second = weights_of(first), weights_of(second)
    return first.keys() == second.keys() and all(torch.equal(first[name], second[name]) for name in first)


def logits_of(model, stories=STORIES, endings=ENDINGS):
    with torch.no_grad():
        return model(**model.processor(stories, endings, return_tensors="pt")).logits


class Tiny:
    def __init__(self, root):
        self.root = root

    def encoder(self, family="bert", nli=False):
        folder = self.root / f"{family}{'-nli' * nli}"
        if not folder.exists():
            tokenizer = make_tokenizer(family)
            sizes = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "initializer_range": 0.3}
            own = {"distilbert": {"hidden_dim": 32}, "gpt2": {"bos_token_id": 0, "eos_token_id": 2}}
            own |= {family: {"embedding_size": 16, "intermediate_size": 32} for family in ("albert", "convbert")}
            own |= {"longformer": {"attention_window": 8, "intermediate_size": 32}}
            sizes |= own.get(family, {"intermediate_size": 32}) | (_DEBERTA if family == "deberta-v2" else {})
            labels = {"id2label": {0: "ENTAILMENT", 1: "NEUTRAL", 2: "CONTRADICTION"}} if nli else {}
            config = transformers.AutoConfig.for_model(
                family, vocab_size=len(tokenizer), pad_token_id=1, max_position_embeddings=128, **sizes, **labels
            )
            torch.manual_seed(0)
            kind = transformers.AutoModelForSequenceClassification if nli else transformers.AutoModel
            (transformers.AutoModelForCausalLM if family == "gpt2" else kind).from_config(config).save_pretrained(
                folder
            )
            tokenizer.save_pretrained(folder)
        return folder

    def vectors(self):
        path = self.root / "vectors.txt"
        if not path.exists():
            rng = np.random.default_rng(0)
            words = [word for word, _ in _COUNTS.most_common(600)] + [". . .", "zeppelin", "quokka"]
            path.write_text("".join(f"{w} {' '.join(map(str, rng.normal(size=8).round(3)))}\n" for w in words))
        return path

    def recipe(self, kind, **changes):
        if kind.startswith("style"):
            need_tagger()
        if kind == "transformer":
            kind, own = "fast", {"encoder": self.encoder("deberta-v2", nli=True), "learning_rate": 1e-3}
        elif kind in ("ranker", "adapter"):
            own = {"encoder": self.encoder("deberta-v2", nli=True), "lora_rank": 4, "adapter_only": kind == "adapter"}
            own, kind = own | {"written_lessons": 0, "passages": 16}, "ranker"
        elif kind.startswith("bilstm"):
            own = {"vectors": self.vectors(), "lstm_size": 6} | ({"encoder": self.encoder()} if "bert" in kind else {})
        else:
            own = {} if kind == "style" else {"corpus": "sample:train", "lstm_size": 8}
        loop = {} if kind == "style" else {"epochs": 1, "precision": "fp32"}
        return hf_diffnet.load_recipe(kind, **own | loop | changes)

    def trained(self, kind="transformer"):
        folder = self.root / f"trained-{kind}"
        if not folder.exists():
            if kind == "onnx":
                hf_diffnet.export_model(self.trained(), folder)
            else:
                hf_diffnet.train(self.recipe(kind), train="sample:train", test="sample:test", output_dir=folder)
        return folder

    def options(self, folder, *more):
        """The words of a quick `train` command."""
        words = ["--recipe", "fast", "--encoder", self.encoder(), "--set", "precision=fp32"]
        words += [] if "--train" in more else ["--train", "sample:train"]
        return [str(word) for word in (*words, "--learning-rate", "1e-3", "--output-dir", folder, *more)]


def need_tagger():
    from hf_diffnet.baselines.style_features import style_features

    try:
        style_features("It rained.")
    except hf_diffnet.DiffNetError:
        pytest.skip("NLTK's tagger is not installed")
