# The paper's fine-tuned model, equation 17. It gives no settings, so these follow a search on BERT-base.
system: transformer
encoder: google-bert/bert-large-uncased
layout: ending-story
epochs: 3
batch_size: 8
gradient_accumulation: 2
learning_rate: 3.0e-5
head_learning_rate: 3.0e-4
weight_decay: 0.01
warmup: 0.1
checkpoint_steps: 25
keep_checkpoints: 1
