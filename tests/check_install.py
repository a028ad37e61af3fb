"""Install a wheel, a source archive and a git URL, each into a fresh environment, and use the package there."""

import subprocess
import sys
import tempfile
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
METRIC = """
import evaluate, hf_diffnet
assert "site-packages" in hf_diffnet.__file__, hf_diffnet.__file__
assert evaluate.load(hf_diffnet.METRIC_PATH).compute(predictions=[0, 1], references=[0, 0])["accuracy"] == 0.5
"""


def check(requirement: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        venv.create(Path(folder, "env"), with_pip=True)
        story = ["--story", "It began to rain.", "--ending", "We got wet.", "--ending", "The sun burned us."]
        for program, *words in (
            ["pip", "install", "--quiet", "--no-compile", "--constraint", str(ROOT / "constraints.txt"), requirement],
            ["hf-diffnet", *"train --recipe fast --train sample:train --max-steps 2 --output-dir model".split()],  # noqa: SIM905
            ["hf-diffnet", "predict", "model", *story],
            ["hf-diffnet", "predict", *story],
            ["hf-diffnet", "explain", "model", *story, "--output", "page.html"],
            ["python", "-c", METRIC],
        ):
            subprocess.run([Path(folder, "env", "bin", program), *words], cwd=folder, check=True)
    print(f"Works: {requirement}", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        clone, dist = Path(scratch, "clone"), Path(scratch, "dist")
        subprocess.run(["git", "clone", "--quiet", ROOT, clone], check=True)
        subprocess.run([sys.executable, "-m", "build", "--outdir", dist, clone], check=True, stdout=subprocess.DEVNULL)
        for source in (*dist.glob("*.whl"), *dist.glob("*.tar.gz"), f"git+{ROOT.as_uri()}"):
            check(str(source))
