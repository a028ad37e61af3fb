import json
import subprocess
import sys

import datasets
import evaluate
import numpy as np
import pytest
import torch
import transformers
from tiny_models import ROWS, TEST, TRAIN, write_official

import hf_diffnet

ALONE = """
import json, sys
sys.modules["hf_diffnet"] = sys.modules["nltk"] = None
from transformers import AutoModel, AutoModelForMultipleChoice, AutoProcessor, pipeline
rows, out = json.loads(sys.argv[1]), []
for folder in sys.argv[3:]:
    batch = AutoProcessor.from_pretrained(folder, trust_remote_code=True)(
        stories=[row["story"] for row in rows], endings=[row["endings"] for row in rows], return_tensors="pt")
    for auto in (AutoModel, AutoModelForMultipleChoice):
        model = auto.from_pretrained(folder, trust_remote_code=True)
        assert type(model).__module__.startswith("transformers_modules")
        out.append(model(**batch).logits.softmax(-1)[0, :2].tolist())
    model.save_pretrained(sys.argv[2])
    for place in (folder, sys.argv[2]):
        out.append(pipeline("story-cloze", model=place, trust_remote_code=True)(rows)[0]["scores"])
    sys.modules.pop("nltk", None) if sys.modules.get("nltk") is None else None
print(json.dumps(out))
"""


def test_a_saved_folder_works_without_the_package_and_a_transformer_without_nltk(tiny, tmp_path):
    folders = [tiny.trained(kind) for kind in ("transformer", "bilstm", "bilstm-bert")]
    command = [sys.executable, "-c", ALONE, json.dumps(ROWS), tmp_path / "again", *folders]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, stdin=subprocess.DEVNULL)
    assert done.returncode == 0, done.stderr
    expected = [hf_diffnet.load_model(folder).score(ROWS)[0] for folder in folders for _ in range(4)]
    np.testing.assert_allclose(json.loads(done.stdout), expected, atol=1e-5)


@pytest.mark.parametrize(
    "imports",
    [
        "import hf_diffnet, transformers",
        "import transformers, hf_diffnet",
        "from transformers import AutoModel; import transformers, hf_diffnet",
        "import hf_diffnet.modeling.processing_diffnet, transformers",
    ],
)
def test_importing_the_package_registers_it_in_either_order(tiny, imports):
    code = (
        f"{imports}; print(type(transformers.pipeline('story-cloze', model={str(tiny.trained())!r}).model).__module__)"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, stdin=subprocess.DEVNULL)
    assert done.stdout.strip() == "hf_diffnet.modeling.modeling_diffnet", done.stderr


@pytest.mark.parametrize("batch_size", [1, 2, 16])
@pytest.mark.parametrize("kind", ["transformer", "bilstm"])
def test_the_pipeline_takes_an_item_a_list_a_generator_or_a_dataset(tiny, kind, batch_size):
    pick = transformers.pipeline("story-cloze", model=str(tiny.trained(kind)), batch_size=batch_size)
    rows = [{**row, "story": "".join(row["story"])} for row in ROWS]
    expected = list(hf_diffnet.load_model(tiny.trained(kind)).predict(rows))
    for answers in (
        [pick(row) for row in rows],
        pick(rows),
        pick(row for row in rows),
        pick(datasets.Dataset.from_list(rows)),
    ):
        assert list(answers) == [
            {"label": e["label"], "ending": e["ending"], "scores": pytest.approx(e["scores"], abs=1e-5)}
            for e in expected
        ]
    assert pick({"story": "A.", "endings": ["Same.", "Same."]})["tie"] is True


@pytest.mark.parametrize(("encoded", "with_collator"), [(False, False), (True, False), (False, True)])
def test_the_stock_trainer_trains_the_model(tiny, tmp_path, encoded, with_collator):
    torch.manual_seed(0)
    model = hf_diffnet.DiffNetForStoryCloze.from_encoder(tiny.encoder(), dropout=0.0)
    rows = datasets.Dataset.from_list([*TRAIN[:15], {**TRAIN[15], "endings": [*TRAIN[15]["endings"], "A third."]}])
    data = (
        rows.map(lambda b: model.processor(b["story"], b["endings"]), batched=True, batch_size=5) if encoded else rows
    )
    arguments = transformers.TrainingArguments(
        tmp_path, max_steps=40, learning_rate=1e-2, per_device_train_batch_size=16, remove_unused_columns=encoded
    )
    collator = hf_diffnet.DiffNetCollator(model.processor) if with_collator else None
    trainer = transformers.Trainer(model, arguments, collator, data, processing_class=model.processor)
    trainer.train()
    trainer.save_model(tmp_path / "model")
    assert trainer.predict(data).predictions.argmax(1).tolist() == list(rows["label"])
    found = hf_diffnet.evaluate_model(tmp_path / "model", rows)
    assert (found["accuracy"], found["seen_in_training"]) == (1, None)


def test_a_trainer_that_drops_the_text_says_in_one_line_what_to_pass(tiny, tmp_path):
    model = hf_diffnet.DiffNetForStoryCloze.from_encoder(tiny.encoder())
    data, arguments = datasets.Dataset.from_list(TRAIN[:2]), transformers.TrainingArguments(tmp_path)
    with pytest.raises(ValueError, match="^.*Set remove_unused_columns=False.*$"):
        transformers.Trainer(model, arguments, train_dataset=data, processing_class=model.processor).train()


def test_a_split_is_named_as_in_load_dataset(tmp_path):
    def ids(*arguments, split):
        return list(hf_diffnet.load_story_cloze(*arguments, split=split)["id"])

    assert ids("sample", split=datasets.Split.TEST) == [row["id"] for row in TEST]
    assert ids("sample", split="train[:3]+test[-5%:]") == [row["id"] for row in TRAIN[:3] + TEST[-2:]]
    assert list(map(len, hf_diffnet.load_story_cloze("sample", split=["test", "train"]))) == [40, 120]
    write_official(tmp_path / "cloze_test_val__spring2016.csv", TRAIN[:4])
    assert ids("v1.0", tmp_path, split="val[:1]") == [TRAIN[0]["id"]]
    for split, message in (("test", "v1.0 needs"), ("tset", "no split 'tset'"), ("", "no split ''")):
        with pytest.raises(hf_diffnet.DataError, match=message):
            ids("v1.0", tmp_path, split=split)


@pytest.fixture(scope="module")
def metric(tmp_path_factory):
    return evaluate.load(hf_diffnet.METRIC_PATH, cache_dir=str(tmp_path_factory.mktemp("metric")))


def test_the_metric_agrees_with_evaluate(tiny, metric):
    scores, labels = hf_diffnet.load_model(tiny.trained()).score(TEST), [row["label"] for row in TEST]
    expected = hf_diffnet.evaluate_model(tiny.trained(), TEST)
    for predictions in (scores, torch.tensor(scores), np.argmax(scores, 1)):
        found = metric.compute(predictions=predictions, references=labels)
        assert found == {key: expected[key] for key in ("accuracy", "ci_low", "ci_high", "n", "ties")}


def test_the_metric_shares_ties_and_adds_up_over_calls(metric):
    metric.add(prediction=[0.4, 0.4, 0.2], reference=1)
    metric.add_batch(predictions=[1, 0], references=[1, 1])
    found = metric.compute()
    assert (found["accuracy"], found["n"], found["ties"]) == (0.5, 3, 1)


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({"predictions": [0, 1], "references": [0]}, "2 predictions and 1 references"),
        ({"predictions": [[0.1, 0.9]], "references": [2]}, "count from 0"),
        ({"predictions": [1, 2], "references": [1, 2], "num_endings": 2}, "count from 0"),
        ({"predictions": [0.7], "references": [0]}, "index"),
        ({"predictions": [0], "references": [-1]}, "count from 0"),
        ({"predictions": [[float("nan"), 1]], "references": [0]}, "finite"),
    ],
)
def test_the_metric_refuses_what_would_give_a_wrong_number(metric, inputs, message):
    with pytest.raises(ValueError, match=message):
        metric.compute(**inputs)
