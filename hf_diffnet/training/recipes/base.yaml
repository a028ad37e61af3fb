# `fast` on a larger encoder, of which the upper half is trained.
extends: fast
encoder: cross-encoder/nli-deberta-v3-base
frozen_fraction: 0.5
epochs: 1
learning_rate: 4.0e-5
