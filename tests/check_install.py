"""Install the last commit into a fresh environment, as a wheel and from a git URL, and use it outside the checkout.

The wheel is built from the source archive, which tries that too. The dependencies are installed once.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
EXAMPLE, SHOWN = re.findall(r"(?s)```python\n(.*?)```\s*```output\n(.*?)```", (ROOT / "README.md").read_text())[0]
INSTALLED = 'import hf_diffnet\nassert "site-packages" in hf_diffnet.__file__, hf_diffnet.__file__\n'
STORY = "Jonas drowned in the spring. We buried him by the lake. That night Jonas put the kettle on."
# These need the package's other data files. In one process, since importing takes most of the time.
OTHER_FILES = """
import evaluate, hf_diffnet, transformers
assert evaluate.load(hf_diffnet.METRIC_PATH).compute(predictions=[0, 1], references=[0, 0])["accuracy"] == 0.5
row = {"story": "It began to rain.", "endings": ["We got wet.", "That is all."]}
assert transformers.pipeline("story-cloze")(row)["label"] == 0
hf_diffnet.train("fast", train=hf_diffnet.load_examples("sample:train")[:20], max_steps=1, output_dir="model")
from hf_diffnet.cli.main import main
assert main("explain model --story Rain. --ending Wet. --ending Dry. --output b.html".split()) == 0
"""


def main(folder: Path) -> None:
    environment = {key: value for key, value in os.environ.items() if not key.startswith("PYTHON")}

    def run(program: str, *words: object) -> str:
        command = [folder / "env/bin" / program, *map(str, words)]
        return subprocess.check_output(command, cwd=folder, env=environment, text=True)

    subprocess.run(["git", "clone", "--quiet", ROOT, folder / "clone"], check=True)
    subprocess.check_output([sys.executable, "-m", "build", "--outdir", folder / "dist", folder / "clone"])
    venv.create(folder / "env", with_pip=True)
    (folder / "story.txt").write_text(STORY)
    (wheel,) = folder.glob("dist/*.whl")
    for source in (wheel, f"git+{ROOT.as_uri()}"):
        run("pip", "install", "--quiet", "--no-compile", "--constraint", ROOT / "constraints.txt", source)
        printed = run("python", "-c", INSTALLED + EXAMPLE)
        # Processors round differently.
        assert re.sub(r"\d\.\d+", "", printed) == re.sub(r"\d\.\d+", "", SHOWN), printed
        assert 0 <= json.loads(run("hf-diffnet", "check", "story.txt", "--json", "--output", "a.html"))["score"] <= 1
        if source == wheel:
            run("python", "-c", OTHER_FILES)
        run("pip", "uninstall", "--quiet", "--yes", "hf-diffnet")
        print(f"Works: {source}", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
