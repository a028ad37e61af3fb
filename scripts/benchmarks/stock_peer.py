"""A multiple-choice model written with transformers alone. As a command, MODEL ROWS.jsonl prints each row's logits."""

import json
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
import transformers

Example = Mapping[str, Any]
ON_GPU = torch.cuda.is_available()
SCORING_BATCH = 128 if ON_GPU else 16


def tokenise(tokenizer: Any, rows: Sequence[Example]) -> list[dict[str, Any]]:
    pairs = [tokenizer([" ".join(row["story"])] * len(row["endings"]), row["endings"]) for row in rows]
    return [{**pair, "label": row["label"]} for pair, row in zip(pairs, rows, strict=True)]


def length(features: dict[str, Any]) -> int:
    return max(map(len, features["input_ids"]))


def grouping_trainer(*arguments: Any) -> Any:
    """The stock sampler takes a row's number of endings for its length, so it is given the real lengths."""

    class GroupingTrainer(transformers.Trainer):  # made here, so that scoring doesn't pay for importing Trainer
        def _get_train_sampler(self, *_: Any) -> Any:
            size = self.args.train_batch_size * self.args.gradient_accumulation_steps
            return transformers.trainer_pt_utils.LengthGroupedSampler(
                size, lengths=list(map(length, self.train_dataset))
            )

    return GroupingTrainer(*arguments)


def freeze(model: Any, recipe: Any) -> None:
    """The weights that the recipe freezes."""
    base = model.base_model
    base.requires_grad_(not recipe.freeze_embeddings)
    for depth, layer in enumerate(layers := base.encoder.layer):
        layer.requires_grad_(depth >= round(recipe.frozen_fraction * len(layers)))


def train(recipe: Any, rows: Sequence[Example], folder: Path, frozen: bool = False) -> float:
    """Train and save the model, and give the seconds that the steps took."""
    transformers.set_seed(recipe.seed)
    tokenizer = transformers.AutoTokenizer.from_pretrained(recipe.encoder)
    model = transformers.AutoModelForMultipleChoice.from_pretrained(recipe.encoder, ignore_mismatched_sizes=True)
    if frozen:
        freeze(model, recipe)
    arguments = transformers.TrainingArguments(
        folder,
        num_train_epochs=recipe.epochs,
        per_device_train_batch_size=recipe.batch_size,
        gradient_accumulation_steps=recipe.gradient_accumulation,
        warmup_steps=recipe.warmup,
        weight_decay=recipe.weight_decay,
        bf16=recipe.precision == "bf16",
        fp16=recipe.precision == "fp16",
        save_strategy="no",
        use_cpu=not ON_GPU,
    )
    collator = transformers.DataCollatorForMultipleChoice(tokenizer)
    seconds = grouping_trainer(model, arguments, collator, tokenise(tokenizer, rows)).train().metrics["train_runtime"]
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return seconds


def scorer(folder: Path, device: str = "cpu", dtype: str = "float32") -> Callable[[Sequence[Example]], Any]:
    model = transformers.AutoModelForMultipleChoice.from_pretrained(folder, ignore_mismatched_sizes=True, dtype=dtype)
    model.to(device)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    collate = transformers.DataCollatorForMultipleChoice(tokenizer)

    @torch.no_grad()
    def score(rows: Sequence[Example]) -> list[list[float]]:
        features = tokenise(tokenizer, rows)
        logits: dict[int, list[float]] = {}
        order = sorted(range(len(rows)), key=lambda at: length(features[at]))
        size = SCORING_BATCH * 2 // len(rows[0]["endings"])
        for start in range(0, len(order), size):
            batch = collate([features[at] for at in order[start : start + size]])
            found = model(**{name: tensor.to(device) for name, tensor in batch.items() if name != "labels"}).logits
            logits.update(zip(order[start : start + size], found.tolist(), strict=True))
        return [logits[at] for at in range(len(rows))]

    return score


if __name__ == "__main__":
    for found in scorer(Path(sys.argv[1]))(list(map(json.loads, Path(sys.argv[2]).read_bytes().splitlines()))):
        print(found)
