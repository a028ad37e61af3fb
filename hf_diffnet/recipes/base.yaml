# `fast` on a larger encoder.
extends: fast
encoder: cross-encoder/nli-deberta-v3-base
epochs: 1
learning_rate: 4.0e-5
