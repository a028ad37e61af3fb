"""The rows of each table, and the published figures: Cui et al. (2020), and Schwartz et al. (2017)."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ..recipes.keys import StyleRecipe

# The authors had no such model, so these rows keep our own reading, which scales its values.
GPT2 = {"language_model": "openai-community/gpt2", "authors_code": False}
PLAIN = {"head": "linear"}
PAIRED = {"layout": "story-ending"}
# The paper trains on all of val. With no rows held out, the last epoch is kept whatever the second key says.
ALL_ROWS = {"validation_fraction": 0, "keep_last_epoch": False}
OUR_C_VALUES = {"c_values": StyleRecipe(system="style").c_values}


@dataclass(frozen=True)
class Entry:
    name: str
    title: str
    recipe: str
    minutes: float  # a rough cost of one run on two cores, used until a run of the row has been timed
    changes: Mapping[str, Any] = field(default_factory=dict)
    against: str | None = None  # the full model that it is compared with
    one_seed: bool = False  # nothing in it is random
    over_splits: bool = False  # a seed draws the held-out rows, and nothing else
    language_model_of: str | None = None  # the row whose LSTM it reuses
    ensemble_of: str | None = None


def _ablation(name: str, title: str, **changes: Any) -> Entry:
    return Entry(name, title, "bilstm", 1.5, ALL_ROWS | changes, against="bilstm")


def _with_variants(recipe: str, minutes: float, paired_minutes: float, against: str | None = None) -> list[Entry]:
    """A recipe's row, and those with a plain head, with a pass for each ending, and with both."""
    paired, title = f"{recipe}-paired", f"`{recipe}`, a pass for each ending"
    return [
        Entry(recipe, f"`{recipe}`", recipe, minutes, against=against),
        Entry(f"{recipe}-plain", f"`{recipe}`, plain head", recipe, minutes, PLAIN, against=recipe),
        Entry(paired, title, recipe, paired_minutes, PAIRED, against=recipe),
        Entry(f"{paired}-plain", f"{title}, plain head", recipe, paired_minutes, PAIRED | PLAIN, against=paired),
    ]


_ROWS = [
    Entry("bilstm", "BiLSTM Diff-Net", "bilstm", 1.5, ALL_ROWS),
    Entry("bilstm-held-out", "`bilstm`, a tenth held out", "bilstm", 1.5, against="bilstm"),
    Entry("bilstm-ensemble", "Its ensemble", "bilstm", 0, against="bilstm", ensemble_of="bilstm"),
    Entry("bilstm-bert", "With frozen BERT features", "bilstm-bert", 30, ALL_ROWS, against="bilstm"),
    Entry("bert-large", "BERT-large and Diff-Net", "bert-large", 160, ALL_ROWS),
    Entry("bert-large-plain", "BERT-large", "bert-large", 160, ALL_ROWS | PLAIN, against="bert-large"),
    _ablation("tanh", "L1: tanh for SELU", activation="tanh"),
    _ablation("no-cosine-loss", "L2: no cosine loss", cosine_loss_weight=0),
    _ablation("original-aoa", "L3: the original AoA", attention="original"),
    _ablation("no-match-module", "L4: no match module", match_module=False),
    _ablation("no-discriminative-module", "L5: no discriminative module", discriminative_module=False),
    _ablation("dot-product", "L6: dot-product attention", attention="dot"),
    _ablation("no-features", "L7: no match features", match_features=[]),
    _ablation("no-end-end", "No end-end feature", match_features=["end-story", "fuzzy"]),
    _ablation("no-end-story", "No end-story feature", match_features=["end-end", "fuzzy"]),
    _ablation("no-fuzzy", "No fuzzy feature", match_features=["end-end", "end-story"]),
    _ablation("mean-pooling", "Control: a plain mean for both modules", attention="mean"),
    Entry("style", "Style", "style", 0.3, against="style-lm", over_splits=True),
    Entry("lm", "LSTM language model", "lm", 30, against="style-lm"),
    Entry("pmi", "Its PMI", "pmi", 1, against="style-lm", language_model_of="lm"),
    Entry("style-lm", "Style and LSTM", "style-lm", 1, over_splits=True, language_model_of="lm"),
    Entry("lm-gpt2", "GPT-2", "lm", 6, GPT2, against="style-lm-gpt2", one_seed=True),
    Entry("pmi-gpt2", "GPT-2's PMI", "pmi", 6, GPT2, against="style-lm-gpt2", one_seed=True),
    Entry("style-lm-gpt2", "Style and GPT-2", "style-lm", 10, GPT2 | OUR_C_VALUES, one_seed=True),
    *_with_variants("fast", 5, 8),
    *_with_variants("base", 10, 17, against="fast"),
    Entry("best", "`best`", "best", 35, against="base"),
]
ROWS = {row.name: row for row in _ROWS}

# Each table's rows, with the published accuracy in percent. Table 1's are best runs, and Tables 3 and 4's are means.
TABLES: dict[str, dict[str, float | None]] = {
    "overall": {
        "style": 72.4,
        "style-lm": 75.2,
        "bilstm": 77.8,
        "bilstm-ensemble": 79.0,
        "bilstm-bert": 84.3,
        "bert-large-plain": 89.2,
        "bert-large": 90.1,
    },
    "v1.5": {"style": None, "bilstm": None, "fast": None, "bert-large-plain": 80.7, "bert-large": 82.0},
    "ablations": {
        "bilstm": 77.60,
        "tanh": 77.04,
        "no-cosine-loss": 77.02,
        "original-aoa": 76.93,
        "no-match-module": 76.85,
        "no-discriminative-module": 76.75,
        "dot-product": 76.58,
        "no-features": 75.78,
        "no-end-end": 77.05,
        "no-end-story": 76.83,
        "no-fuzzy": 76.78,
        "mean-pooling": None,
    },
    "uw": {"style": 72.4, "lm": None, "pmi": None, "style-lm": 75.2}
    | dict.fromkeys(["lm-gpt2", "pmi-gpt2", "style-lm-gpt2"]),
    "probes": {"bilstm": 77.8, "fast": None, "bert-large": 90.1},
    "recipes": dict.fromkeys(row.name for row in _ROWS if row.recipe in ("fast", "base", "best"))
    | {"bilstm-held-out": None},
}
CAPTIONS = {
    "overall": "Table 1: trained on v1.0 val, scored on v1.0 test. Published figures are the best of several runs.",
    "v1.5": "Table 2: five-fold cross-validation on v1.5 val. Published figures are on the hidden test split, and "
    "aren't comparable. Ours are optimistic, since the recipes were tuned on v1.0 val, which holds 99% of these rows.",
    "ablations": "Tables 3 and 4: trained on v1.0 val, scored on v1.0 test. Published figures are means of ten runs.",
    "uw": "The UW system: trained on v1.0 val, scored on v1.0 test.",
    "probes": "Table 5: v1.0 test with its stories changed.",
    "recipes": "This package's own recipes: trained on v1.0 val, scored on v1.0 test.",
}

PROBES = ("full", *(f"without_sentence_{n}" for n in (1, 2, 3, 4)), "no_story", "reversed", "shuffled", "other_story")
PUBLISHED_PROBES = {
    "bilstm": dict(zip(PROBES, (77.8, 76.6, 77.2, 77.2, 76.5, 75.9, 77.5, 77.6), strict=False)),
    "bert-large": dict(zip(PROBES, (90.1, 90.0, 90.0, 89.6, 83.6, 80.6, 89.3, 89.3), strict=False)),
}
