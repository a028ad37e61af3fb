PYTHON ?= python3
BIN := .venv/bin
DEMO := out/demo
FAST ?= out/fast
# Without these, pip searches for a set that fits together for longer than the benchmark takes.
PEER_PINS := transformers==4.57.6 optimum==2.1.0 optimum-intel==1.27.0 optimum-onnx==0.1.0

.PHONY: install test-tools demo test test-quick lint docs api-docs check-clients check-gpu check-harness check-install check-speed check-xla

install: .venv/installed

.venv/installed: setup.py constraints.txt
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --constraint constraints.txt --editable ".[dev]"
	touch $@

demo: install
	@echo "First, the trained model that comes with the package. It downloads its encoder once."
	$(BIN)/hf-diffnet predict --story "Noor's kite caught in the oak. She fetched a ladder and climbed up." \
		--ending "She freed the kite." --ending "She had never owned a kite." --ending "That is all."
	@echo "Next, a toy is trained on 120 bundled stories, only to show the commands. Expect a low score."
	$(BIN)/hf-diffnet train --recipe fast --train sample:train --output-dir $(DEMO) --overwrite
	$(BIN)/hf-diffnet evaluate $(DEMO) --data sample:test
	@echo "$(DEMO) is a toy. For real use, leave out MODEL to get builtin:ranker, or train on real data."

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	$(BIN)/python scripts/docs/update_docs.py --check

# What the tests need and pip can't install. If either fails, pytest's summary names the tests that it skipped.
test-tools: install
	-$(BIN)/python -c "from hf_diffnet.baselines.style_features import load_tagger; load_tagger()"
	-command -v chromium || command -v chromium-browser || \
		{ [ "$$(id -u)" = 0 ] && apt-get update -qq && DEBIAN_FRONTEND=noninteractive apt-get install -y -qq chromium; }

test: lint test-tools
	$(BIN)/pytest --numprocesses 2 --dist worksteal

test-quick: install
	$(BIN)/pytest --numprocesses 2 --dist worksteal -m "not slow"

# Rewrites the tables, the plot and the model cards from results/, and the API reference from the docstrings.
docs: install
	$(BIN)/python scripts/docs/update_docs.py

api-docs: install
	$(BIN)/python scripts/docs/update_docs.py docs/api.md

# Runs LiteLLM's, Haystack's and Cohere's clients, in an environment of their own, against a server on loopback.
check-clients: install
	test -x .venv-clients/bin/pip || $(PYTHON) -m venv .venv-clients
	.venv-clients/bin/pip install litellm==1.115.1 haystack-ai==3.4.1 huggingface-api-haystack==3.1.0 cohere==7.4.0
	$(BIN)/pytest tests/serving/check_clients.py

# Trains tiny models of every kind on a CUDA GPU, in each precision, and compares their scores with the CPU's.
check-gpu: install
	$(BIN)/pytest tests/check_gpu.py

# Compares a causal model's picks and speed with lm-evaluation-harness, which gets an environment of its own.
check-harness: install
	test -x .venv-harness/bin/pip || $(PYTHON) -m venv .venv-harness
	.venv-harness/bin/pip install --constraint constraints.txt "lm-eval[hf]==0.4.13"
	$(BIN)/python scripts/benchmarks/harness.py .venv-harness/bin/python

# Times scoring against sentence-transformers, which gets an environment of its own. FAST is a model of that recipe.
check-speed: install
	test -x .venv-peer/bin/pip || $(PYTHON) -m venv .venv-peer
	.venv-peer/bin/pip install torch==2.13.0 "sentence-transformers[onnx,openvino]==5.7.0" $(PEER_PINS)
	$(BIN)/python scripts/benchmarks/scoring.py .venv-peer/bin/python $(FAST) --stories 96 --output results/speed/score-fast.json
	$(BIN)/python scripts/benchmarks/scoring.py .venv-peer/bin/python builtin:ranker --chapter --candidates 16 --output results/speed/score-ranker.json

# Installs the last commit as a wheel and from a git URL into a fresh environment, and runs the README's example there.
check-install: install
	$(BIN)/python tests/check_install.py

# Tries the TPU path on torch_xla's CPU device. That needs an older torch, so it has an environment of its own.
check-xla:
	test -x .venv-xla/bin/pip || $(PYTHON) -m venv .venv-xla
	.venv-xla/bin/pip install torch==2.9.0 torch_xla==2.9.0 pytest --editable .
	PJRT_DEVICE=CPU PYTHONPATH=tests .venv-xla/bin/python tests/check_xla.py
