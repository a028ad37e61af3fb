# `fast` on the largest encoder of its family.
extends: fast
encoder: cross-encoder/nli-deberta-v3-large
learning_rate: 2.0e-5
keep_checkpoints: 1
checkpoint_steps: 25
