"""The peer of `speed.py`: a multiple-choice model written with transformers alone."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import transformers

from hf_diffnet.data.examples import Example
from hf_diffnet.onnx_export import write_graph
from hf_diffnet.systems.onnx_model import open_session

SCORING_BATCH = 16


def tokenise(tokenizer: Any, rows: list[Example]) -> list[dict[str, Any]]:
    pairs = [tokenizer([" ".join(row["story"])] * len(row["endings"]), row["endings"]) for row in rows]
    return [{**pair, "label": row["label"]} for pair, row in zip(pairs, rows, strict=True)]


def length(features: dict[str, Any]) -> int:
    return max(map(len, features["input_ids"]))


class GroupingTrainer(transformers.Trainer):
    """The stock sampler takes a row's number of endings for its length, so it is given the real lengths."""

    def _get_train_sampler(self, *_: Any) -> Any:
        lengths = list(map(length, self.train_dataset))
        size = self.args.train_batch_size * self.args.gradient_accumulation_steps
        return transformers.trainer_pt_utils.LengthGroupedSampler(size, lengths=lengths)


def train(recipe: Any, rows: list[Example], folder: Path) -> float:
    """Train and save the model, and give the seconds that the steps took."""
    transformers.set_seed(recipe.seed)
    tokenizer = transformers.AutoTokenizer.from_pretrained(recipe.encoder)
    model = transformers.AutoModelForMultipleChoice.from_pretrained(recipe.encoder, ignore_mismatched_sizes=True)
    arguments = transformers.TrainingArguments(
        folder,
        num_train_epochs=recipe.epochs,
        per_device_train_batch_size=recipe.batch_size,
        gradient_accumulation_steps=recipe.gradient_accumulation,
        warmup_steps=recipe.warmup,
        weight_decay=recipe.weight_decay,
        bf16=recipe.precision == "bf16",
        save_strategy="no",
        use_cpu=True,
    )
    collator = transformers.DataCollatorForMultipleChoice(tokenizer)
    seconds = GroupingTrainer(model, arguments, collator, tokenise(tokenizer, rows)).train().metrics["train_runtime"]
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return seconds


def _scorer(folder: Path, forward: Callable[[dict[str, torch.Tensor]], Any]) -> Callable[[list[Example]], Any]:
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    collate = transformers.DataCollatorForMultipleChoice(tokenizer)

    @torch.no_grad()
    def score(rows: list[Example]) -> list[list[float]]:
        features = tokenise(tokenizer, rows)
        logits: dict[int, list[float]] = {}
        order = sorted(range(len(rows)), key=lambda at: length(features[at]))
        size = SCORING_BATCH * 2 // len(rows[0]["endings"])
        for start in range(0, len(order), size):
            batch = collate([features[at] for at in order[start : start + size]])
            del batch["labels"]
            logits.update(zip(order[start : start + size], forward(batch).tolist(), strict=True))
        return [logits[at] for at in range(len(rows))]

    return score


def scorer(folder: Path) -> Callable[[list[Example]], Any]:
    model = transformers.AutoModelForMultipleChoice.from_pretrained(folder)
    return _scorer(folder, lambda batch: model(**batch).logits)


def onnx_scorer(folder: Path, graph: Path, int8: bool) -> Callable[[list[Example]], Any]:
    pair = transformers.AutoTokenizer.from_pretrained(folder)(["A story."] * 2, ["One.", "And two."], padding=True)
    batch = {name: torch.tensor([values] * 2) for name, values in pair.items()}
    model = transformers.AutoModelForMultipleChoice.from_pretrained(folder)
    write_graph(model, batch, dict.fromkeys(batch, "stories, endings, tokens"), graph, int8)
    session = open_session(graph)
    return _scorer(
        folder, lambda inputs: session.run(None, {e.name: inputs[e.name].numpy() for e in session.get_inputs()})[0]
    )
