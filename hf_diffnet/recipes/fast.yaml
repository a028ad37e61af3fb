# A small NLI encoder that reads the story once, and trains in minutes on a laptop.
system: transformer
encoder: cross-encoder/nli-deberta-v3-xsmall
layout: shared
nli_head: null
freeze_embeddings: true
frozen_fraction: 0.5
epochs: 2
batch_size: 16
learning_rate: 1.0e-4
head_learning_rate: 3.0e-4
weight_decay: 0.01
warmup: 0.1
