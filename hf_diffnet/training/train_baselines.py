"""Training the UW system and its parts."""

import math
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from tqdm.auto import tqdm

from ..baselines.language_models import (
    START,
    LanguageModel,
    LanguageModelSystem,
    LSTMLanguageModel,
    load_language_model,
    lower_words,
    padded,
)
from ..baselines.style import StyleClassifier, choose_c
from ..baselines.style_features import style_features
from ..data.examples import Story
from ..data.overlap import corpus_keys, fingerprint, hold_out
from ..data.sources import describe_data, load_corpus
from ..errors import DataError, opening_model
from ..modeling.tensors_diffnet import IGNORED_LABEL
from ..modeling.words_diffnet import UNKNOWN_WORD
from ..recipes.keys import LSTM, LanguageModelRecipe, Recipe, StyleRecipe
from ..storage.folder import SCORES, read_json, read_trained_on
from ..systems.base import warn_of_cuts
from .feature_cache import keep_features
from .inputs import Splits
from .job import Job, Trained
from .loop import Task, Validation


def _fit_lstm(recipe: LanguageModelRecipe, job: Job, corpus: Sequence[Story]) -> tuple[LanguageModel, dict[str, Any]]:
    kept, held = hold_out(corpus, recipe.corpus_validation_fraction, recipe.split_seed)
    texts = [
        [lower_words(" ".join(row["story"]), recipe.authors_code) for row in tqdm(rows, "Words", leave=False, delay=2)]
        for rows in (kept, held)
    ]
    counts = Counter(word for words in texts[0] for word in words)
    common = sorted(word for word, count in counts.items() if count >= recipe.min_count)
    torch.manual_seed(recipe.seed)
    words = list(dict.fromkeys([START, UNKNOWN_WORD, *common]))
    model = LSTMLanguageModel(words, recipe.lstm_size, recipe.dropout, recipe.authors_code)
    if 0 < recipe.sampled_words < len(words):
        shares = torch.tensor([counts[word] + 1.0 for word in words]).sqrt()
        model.chances = (recipe.sampled_words * shares / shares.sum()).clamp_max(1)
    stories, held_out = ([[model.start_id, *model.look_up(words)] for words in part] for part in texts)
    if (longest := max(map(len, stories + held_out))) > model.max_length:
        raise DataError(f"A story in {recipe.corpus} has {longest - 1:,} words. The limit is {model.max_length - 1:,}.")

    def collate(batch: Sequence[list[int]]) -> dict[str, torch.Tensor]:
        return {
            "input_ids": padded([ids[:-1] for ids in batch]),
            "labels": padded([ids[1:] for ids in batch], IGNORED_LABEL),
        }

    @torch.no_grad()
    def validate() -> Validation:
        total = 0.0
        for start in range(0, len(held_out), recipe.batch_size):
            batch = held_out[start : start + recipe.batch_size]
            inputs = {name: value.to(job.accelerator.device) for name, value in collate(batch).items()}
            total += model(**inputs)["loss"].item() * sum(len(ids) - 1 for ids in batch)
        return Validation(total / sum(len(ids) - 1 for ids in held_out))

    hashes = {"corpus data": fingerprint(corpus)}
    task = Task(
        list(map(len, stories)), lambda rows: collate([stories[n] for n in rows]), validate if held else None, hashes
    )
    progress = job.train(model, task, recipe)
    details = {
        "corpus": {**describe_data(recipe.corpus), "stories": len(corpus), "words": len(model.word_ids)},
        "history": progress.history,
        "best_epoch": progress.best_epoch,
        "perplexity": math.exp(progress.history[(progress.best_epoch or 0) - 1]["validation_loss"]) if held else None,
    }
    return model, details


def _language_system(recipe: LanguageModelRecipe, job: Job) -> tuple[LanguageModelSystem, dict[str, Any]]:
    if recipe.language_model == LSTM:
        corpus = load_corpus(recipe.corpus, job.options)
        model, details = _fit_lstm(recipe, job, corpus)
        seen = corpus_keys(corpus)
    else:
        with opening_model(recipe.language_model):
            model = load_language_model(recipe.language_model).to(job.accelerator.device)
        folder = Path(recipe.language_model)
        earlier = read_json(folder / SCORES) if (folder / SCORES).is_file() else {}
        seen, details = read_trained_on(folder), {"corpus": earlier["corpus"]} if "corpus" in earlier else {}
    system = LanguageModelSystem(recipe.system, model)
    system.trained_on = seen
    keep_features(system)
    return system, details


def _train_style(
    recipe: StyleRecipe, splits: Splits, language: LanguageModelSystem | None
) -> tuple[StyleClassifier, Any, int]:
    """The classifier, the logits of the held-out rows, which choose its C, and the number of rows that it learnt."""
    rows = splits.train + splits.validation
    extra, cut = language.features(rows) if language else (None, [])
    warn_of_cuts(cut)
    kept, held = (extra[: len(splits.train)], extra[len(splits.train) :]) if extra else (None, None)
    c = recipe.c_values[0]
    if splits.validation:
        c = choose_c(splits.train, splits.validation, recipe.c_values, kept, held, recipe.authors_code)
    classifier = StyleClassifier.fit(splits.train, c=c, extra=kept, authors_code=recipe.authors_code)
    logits = [row.tolist() for row in classifier.logits(splits.validation, held)]
    learnt = len(splits.train if recipe.authors_code else splits.given_for_training)
    if learnt > len(splits.train):
        classifier = StyleClassifier.fit(rows, c=c, extra=extra)
    return classifier, logits, learnt


def train_baseline(recipe: Recipe, job: Job) -> Trained:
    splits = job.splits
    if isinstance(recipe, StyleRecipe):
        style_features("Ready.")  # a missing tagger shouldn't be found only after a language model's hours
    language, details = _language_system(recipe, job) if isinstance(recipe, LanguageModelRecipe) else (None, {})
    if not isinstance(recipe, StyleRecipe):
        assert language is not None
        return Trained(language, recipe, job.logits(language, splits.validation), details)
    classifier, logits, learnt = _train_style(recipe, splits, language)
    if language:
        language.style = classifier
    return Trained(language or classifier, recipe, logits, details | {"c": classifier.c, "trained_rows": learnt})
