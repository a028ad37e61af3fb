import re
from pathlib import Path

from setuptools import find_packages, setup

HERE = Path(__file__).parent
VERSION = re.findall(r'__version__ = "(.+)"', (HERE / "hf_diffnet" / "__init__.py").read_text(encoding="utf-8"))[0]
SERVE = ["fastapi>=0.115", "uvicorn>=0.30"]
ONNX = ["onnx>=1.17", "onnxruntime>=1.20"]

setup(
    name="hf-diffnet",
    version=VERSION,
    description="Pick the right ending of a story: Diff-Net and the UW style system for Hugging Face",
    long_description=(HERE / "README.md").read_text(encoding="utf-8"),
    long_description_content_type="text/markdown",
    author="The hf-diffnet contributors",
    license="Apache-2.0",
    license_files=["LICENSE"],
    keywords=["story cloze", "multiple choice", "commonsense reasoning", "annotation artifacts", "transformers"],
    classifiers=[
        "Development Status :: 4 - Beta",
        "Intended Audience :: Science/Research",
        "Operating System :: POSIX :: Linux",
        "Programming Language :: Python :: 3.11",
        "Topic :: Scientific/Engineering :: Artificial Intelligence",
        "Typing :: Typed",
    ],
    python_requires=">=3.11",
    packages=find_packages(include=["hf_diffnet", "hf_diffnet.*"]),
    package_data={
        "": ["*.jinja", "*.yaml", "*.json", "*.jsonl", "*.md", "*.css", "py.typed"],
        "hf_diffnet": ["builtin/*/*"],
        "hf_diffnet.analysis": ["templates/*"],
        "hf_diffnet.data": ["sample/*"],
        "hf_diffnet.storage": ["templates/*"],
        "hf_diffnet.metric": ["story_cloze/*"],
        "hf_diffnet.serving": ["templates/*"],
        "hf_diffnet.training": ["written/*"],
    },
    install_requires=[
        "accelerate>=1.16",
        "datasets>=5.2",
        "datasketch>=2.0",
        "defusedxml>=0.7",
        "evaluate>=0.4.6",
        "filelock>=3.12",
        "fsspec>=2023.1",
        "huggingface-hub>=2.8",
        "jinja2>=3.1",
        "joblib>=1.4",
        "markupsafe>=2",
        "nltk>=3.9.1",
        "numpy>=1.26",
        "openpyxl>=3.1",
        "peft>=0.22",
        "pyarrow>=15",
        "pydantic>=2.8",
        "pyyaml>=6",
        "rapidfuzz>=3.9",
        "safetensors>=0.4",
        "scikit-learn>=1.4",
        "scipy>=1.11",
        "sentencex>=1.0",
        "torch>=2.9",
        "tqdm>=4.66",
        "transformers>=5.27",
    ],
    extras_require={
        "onnx": ONNX,
        "serve": SERVE,
        "dev": [
            *ONNX,
            *SERVE,
            "build",
            "hypothesis",
            "import-linter",
            "matplotlib",
            "mypy",
            "playwright",
            "pytest",
            "pytest-xdist",
            "ruff",
            "tensorboard",
            "types-PyYAML",
        ],
    },
    entry_points={"console_scripts": ["hf-diffnet = hf_diffnet.cli.main:main"]},
)
