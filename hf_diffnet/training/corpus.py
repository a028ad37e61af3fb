"""The examples that a first stage makes of unlabelled stories, none of them a story that the model is scored on."""

import logging
from typing import Any

import numpy as np

from ..data.examples import Example, Story
from ..data.overlap import all_keys, corpus_keys
from ..data.sentences import split_sentences
from ..data.sources import ReadOptions, describe_data, load_corpus, load_examples
from ..data.splits import search
from ..errors import DataError
from .settings import MAX_CORPUS_STORIES, TransformerRecipe
from .splits import Splits
from .wrong_endings import with_wrong_endings

logger = logging.getLogger(__name__)


def _official_tests(options: ReadOptions | None) -> dict[str, list[Example]]:
    """Those that are in the data folder. A model is often scored on them later, without `--test`."""
    folder = (options or ReadOptions()).data_dir
    names = [f"{name}:test" for name in ("v1.0", "v1.5") if search(name, "test", folder)]
    return {name: load_examples(name, options) for name in names}


def corpus_examples(
    recipe: TransformerRecipe, splits: Splits, options: ReadOptions | None
) -> tuple[list[Example], frozenset[str], dict[str, Any]]:
    """The examples, the keys of their stories, and what `scores.json` says of them. They follow from `split_seed`."""
    corpus: list[Story] = [
        {"id": row["id"], "story": split_sentences(row["story"])} for row in load_corpus(recipe.corpus, options)
    ]
    tests = _official_tests(options)
    labelled = all_keys(
        row for rows in (splits.given_for_training, splits.validation, splits.test, *tests.values()) for row in rows
    )
    whole = [story for story in corpus if len(story["story"]) > 1]
    usable = [story for story in whole if labelled.isdisjoint(corpus_keys([story]))]
    pool = [usable[at] for at in np.random.default_rng(recipe.split_seed).permutation(len(usable))[:MAX_CORPUS_STORIES]]
    examples = with_wrong_endings(pool, recipe.corpus_stories) if pool else []
    left_out = (
        f"Of its {len(corpus):,} stories, {len(whole) - len(usable):,} are in a labelled split "
        f"and {len(corpus) - len(whole):,} have only one sentence"
    )
    if not examples:
        raise DataError(f"{recipe.corpus} needs two usable stories that end differently. {left_out}.")
    logger.log(
        logging.WARNING if len(examples) < recipe.corpus_stories else logging.INFO,
        f"{recipe.corpus} gives {len(examples):,} of the {recipe.corpus_stories:,} stories asked for. {left_out}.",
    )
    details = {"stories": len(examples), "in_labelled_splits": len(whole) - len(usable), "checked_against": list(tests)}
    return examples, corpus_keys(pool[: recipe.corpus_stories]), describe_data(recipe.corpus) | details
