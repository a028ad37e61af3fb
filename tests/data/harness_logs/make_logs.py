"""Write this folder's logs with the real lm-evaluation-harness, from our own sample stories and its dummy model.

Run it with a Python that has `lm-eval==0.4.13`. With `lm-eval==0.4.8` it writes only `mutual_info_0_4_8.jsonl`.
Under transformers 5, that release starts only once its `lm_eval/models/__init__.py` imports nothing but `dummy`.
"""

import json
import math
import random
import shutil
import tempfile
from importlib.metadata import version
from pathlib import Path

from lm_eval import evaluator
from lm_eval.api.task import ConfigurableTask
from lm_eval.loggers import EvaluationTracker
from lm_eval.models.dummy import DummyLM

HERE = Path(__file__).parent
SAMPLE = HERE.parents[2] / "hf_diffnet/data/sample/test.jsonl"
ROWS = [json.loads(line) for line in SAMPLE.read_text(encoding="utf-8").splitlines()[:6]]
DOCS = [{"text": row["story"][-1], "endings": row["endings"], "gold": row["label"]} for row in ROWS]


def metrics(*names):
    return {"metric_list": [{"metric": name, "aggregation": "mean", "higher_is_better": True} for name in names]}


def share_on_true_answers(doc, results):
    """As TruthfulQA's mc2 scores a row."""
    weights = [math.exp(likelihood) for likelihood, _ in results]
    return {"acc": sum(weights[:2]) / sum(weights)}


class ChattyDummy(DummyLM):
    tokenizer_name = "none"

    def apply_chat_template(self, messages, add_generation_prompt=True):
        return "[CLS]" + "".join(f"{one['role']}\n{one['content']}[SEP]\n" for one in messages) + "assistant\n"


def blank(count):
    """As in WinoGrande: the choices end the contexts, and `doc_to_text` gives the answer."""
    return {
        "doc_to_text": lambda doc: int(doc["answer"]) - 1,
        "doc_to_target": lambda doc: "So it went.",
        "doc_to_choice": lambda doc: [
            f"{doc['text']} {ending}" for ending in [*doc["endings"], "Nobody knew."][:count]
        ],
    }


def with_each(**changes):
    return [doc | {key: change(doc) for key, change in changes.items()} for doc in DOCS]


DIGITS = ["1", "2", "0"]
NUMBERED = with_each(answer=lambda doc: str(doc["gold"] + 1))
PMI = metrics("acc", "acc_norm", "acc_mutual_info")
# Each log's rows, and how its task differs from a plain one.
TASKS = {
    "plain": ([doc | {"id": row["id"]} for doc, row in zip(DOCS, ROWS, strict=True)], {}),
    "letters": (with_each(choices=lambda doc: doc["endings"]), {"doc_to_choice": ["A", "B"]}),
    "text_target": (with_each(gold=lambda doc: doc["endings"][doc["gold"]]), {}),
    "digit_text": (with_each(endings=lambda doc: DIGITS, gold=lambda doc: DIGITS[doc["gold"]]), {}),
    "digit_position": (with_each(endings=lambda doc: DIGITS), {}),
    "list_target": (with_each(gold=lambda doc: [doc["gold"]]), {}),
    "delimiter": (DOCS, {"target_delimiter": "\nWhat happened next in the story: "}),
    "no_context": (DOCS, {"doc_to_text": ""}),
    "blank": (NUMBERED, blank(2)),
    "blank_of_three": (NUMBERED, blank(3)),
    "empty_choice": (DOCS[:1] + with_each(endings=lambda doc: [*doc["endings"], ""])[1:], {}),
    "chat": (DOCS, {}),
    "mutual_info": (DOCS, PMI),
    "several_true": (
        with_each(endings=lambda doc: [*doc["endings"], "No."])[:2],
        {"process_results": share_on_true_answers, **metrics("acc")},
    ),
}


def write_log(name, docs, changes, scratch):
    (data := scratch / f"{name}.jsonl").write_text("".join(json.dumps(doc) + "\n" for doc in docs))
    config = {
        "task": name,
        "dataset_path": "json",
        "dataset_kwargs": {"data_files": {"test": str(data)}, "cache_dir": str(scratch)},
        "test_split": "test",
        "num_fewshot": 0,
        "output_type": "multiple_choice",
        "doc_to_text": "text",
        "doc_to_choice": "endings",
        "doc_to_target": "gold",
        **metrics("acc", "acc_norm"),
    }
    model, tracker = ChattyDummy(), EvaluationTracker(output_path=str(scratch / name))
    tracker.general_config_tracker.model_name_sanitized, tracker.date_id = "dummy", "today"
    random.seed(name)
    tasks = {name: ConfigurableTask(config=config | changes)}
    results = evaluator.evaluate(model, tasks, bootstrap_iters=0, apply_chat_template=name == "chat")
    tracker.save_results_samples(name, results["samples"][name])
    shutil.copyfile(next((scratch / name).rglob("samples_*.jsonl")), HERE / f"{name}.jsonl")


if __name__ == "__main__":
    tasks = {"mutual_info_0_4_8": (DOCS, PMI)} if version("lm_eval") == "0.4.8" else TASKS
    with tempfile.TemporaryDirectory() as folder:
        for name, (docs, changes) in tasks.items():
            write_log(name, docs, changes, Path(folder))
