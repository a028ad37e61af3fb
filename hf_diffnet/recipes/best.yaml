# The largest encoder of `fast`'s family, with a pass for each ending. As in `ranker`, it trains LoRA and a plain head.
extends: fast
encoder: cross-encoder/nli-deberta-v3-large
layout: story-ending
head: linear
head_dropout: 0.0
dropout: 0.0
lora_rank: 16
epochs: 1
batch_size: 8
learning_rate: 4.0e-4
warmup: 0.05
keep_checkpoints: 1
