"""`make check-old-transformers`: saved folders must score the same on an older transformers, without this package.

The argument is a folder that `pip install --target` put that transformers in.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import transformers
from tiny_models import ROWS, Tiny

from hf_diffnet import load_model, train

ALONE = """
import json, sys
sys.modules["hf_diffnet"] = None
sys.modules["kernels"] = None  # optional, and an old transformers fails to import beside a new one
import transformers
from transformers import AutoModel, AutoProcessor, pipeline
rows, found = json.loads(sys.argv[1]), []
for folder in sys.argv[2:]:
    batch = AutoProcessor.from_pretrained(folder, trust_remote_code=True)(
        stories=[row["story"] for row in rows], endings=[row["endings"] for row in rows], return_tensors="pt")
    scores = AutoModel.from_pretrained(folder, trust_remote_code=True)(**batch).logits.softmax(-1).tolist()
    piped = pipeline("story-cloze", model=folder, trust_remote_code=True)(rows)
    found.append([own[: len(row["endings"])] for own, row in zip(scores, rows)] + [row["scores"] for row in piped])
print(json.dumps([transformers.__version__, found]))
"""

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        tiny = Tiny(Path(scratch))
        recipes = {
            "DeBERTa, shared": tiny.recipe("transformer"),
            "BERT": tiny.recipe("transformer", encoder=tiny.encoder("bert"), layout="ending-story"),
            "BiLSTM": tiny.recipe("bilstm"),
        }
        folders = [Path(scratch, f"model-{number}") for number in range(len(recipes))]
        for recipe, folder in zip(recipes.values(), folders, strict=True):
            train(recipe, train="sample:train", output_dir=folder)
        environment = os.environ | {"PYTHONPATH": os.path.abspath(sys.argv[1]), "HF_MODULES_CACHE": f"{scratch}/code"}
        command = [sys.executable, "-c", ALONE, json.dumps(ROWS), *folders]
        output = subprocess.check_output(command, cwd=scratch, env=environment, stdin=subprocess.DEVNULL)
        version, found = json.loads(output.splitlines()[-1])
        assert version != transformers.__version__, f"{sys.argv[1]} holds no other transformers than {version}."
        for name, folder, scores in zip(recipes, folders, found, strict=True):
            expected = load_model(folder).score(ROWS * 2)
            np.testing.assert_allclose(np.concatenate(scores), np.concatenate(expected), atol=1e-5, err_msg=name)
            print(f"The same scores on transformers {version}: {name}")
