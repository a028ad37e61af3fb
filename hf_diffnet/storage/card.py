"""A model's Hub page, written from its `scores.json`, which holds no local path and no story."""

import re
import shlex
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import yaml
from huggingface_hub import EvalResult, ModelCard, ModelCardData

from ..recipes import load_recipe, recipe_names
from .folder import MODEL_ID

TEMPLATE = Path(__file__).parent / "templates" / "model_card.md.jinja"

_METRICS = {"accuracy": "Accuracy", "ci_low": "Accuracy, 95% interval, low", "ci_high": "Accuracy, 95% interval, high"}
_SUMMARIES = {
    "transformer": "{head} on a fine-tuned transformer",
    "ranker": "A transformer that judges each candidate alone, and gives its `fit`",
    "bilstm": "{head} on word vectors and BiLSTMs",
    "style": "The UW style classifier, which sees only the endings",
    "lm": "A language model that ranks endings by log p(ending | story)",
    "pmi": "A language model that ranks endings by log p(ending | story) - log p(ending)",
    "style-lm": "The UW system, a style classifier with language-model features",
}


def _plain(text: object) -> str:
    """A name of the user's, unable to act as Markdown or HTML."""
    return re.sub(r"[\\`*_\[\]<>|&!#~]", lambda found: f"&#{ord(found[0])};", " ".join(str(text).split()))


def _argument(text: object) -> str:
    """The same, for a shell command in a code block."""
    return shlex.quote(" ".join(str(text).split()).replace("```", ""))


def rebuild_command(scores: Mapping[str, Any]) -> str:
    commit = scores.get("base_model_revision")
    recipe = scores["recipe"] | ({"encoder_revision": commit} if commit else {})
    named = asdict(load_recipe(recipe["name"])) if recipe["name"] in recipe_names() else None
    words = ["hf-diffnet train --recipe", recipe["name"] if named else "recipe.yaml"]
    for key, value in recipe.items():
        if named and named.get(key) != value:
            words += ["--set", _argument(f"{key}={','.join(map(str, value)) if isinstance(value, list) else value}")]
    words += ["--from EARLIER_MODEL"] * scores["continued"]
    for split, data in scores["data"].items():
        words += [f"--{split} {_argument(part['name'])}" for part in data.get("parts", [data])]
    return " ".join([*words, "--output-dir out/model --push-to-hub", MODEL_ID])


def _results(scores: Mapping[str, Any]) -> list[dict[str, Any]]:
    data = scores["data"]
    names = {split: data[split]["name"] for split in data}
    names.setdefault("validation", f"held out of {names.get('train')}")
    return [
        {"split": split, "name": names[split], **scores[split]} for split in ("test", "validation") if scores[split]
    ]


def model_card(scores: Mapping[str, Any]) -> ModelCard:
    recipe, results = scores["recipe"], _results(scores)
    exported = scores.get("export")
    summary = _SUMMARIES["ranker" if recipe.get("fit_loss_weight") else recipe["system"]]
    is_diffnet = recipe["system"] in ("transformer", "bilstm") and not exported and not recipe.get("adapter_only")
    index = [
        EvalResult(
            task_type="multiple-choice",
            dataset_type="story_cloze" if re.match(r"(held out of )?v1\.[05]:", result["name"]) else "custom",
            dataset_name=result["name"],
            dataset_split=result["split"],
            metric_type=key if key == "accuracy" else f"accuracy_{key}",
            metric_name=name,
            metric_value=round(result[key], 4),
        )
        for result in results
        for key, name in _METRICS.items()
        if not exported  # the scores are the original's
    ]
    metadata = ModelCardData(
        model_name=f"hf-diffnet {recipe['name']}",
        base_model=scores["base_model"],
        language=next(iter(scores["data"].values()))["language"],
        library_name="transformers" if is_diffnet else "hf-diffnet",
        tags=[
            "story-cloze",
            "multiple-choice",
            "hf-diffnet",
            *(["diffnet"] * is_diffnet),
            *(["onnx"] * bool(exported)),
        ],
        metrics=["accuracy"],
        eval_results=index or None,
    )
    return ModelCard.from_template(
        metadata,
        template_path=str(TEMPLATE),
        scores=scores,
        results=results,
        summary=summary.format(head="A plain head" if recipe.get("head") == "linear" else "Diff-Net"),
        is_diffnet=is_diffnet,
        exported=exported,
        model_id=MODEL_ID,
        recipe_yaml=yaml.safe_dump(recipe, sort_keys=False, default_flow_style=None).replace("```", ""),
        command=rebuild_command(scores),
        plain=_plain,
    )
