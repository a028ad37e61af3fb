# Ranks by log p(ending | story), under the UW system's LSTM or `--set language_model=` any causal model.
system: lm
authors_code: true
sampled_words: 1500
epochs: 4
patience: 1
batch_size: 32
learning_rate: 0.001
schedule: exponential
epoch_decay: 1.0
max_grad_norm: 5.0
precision: fp32
checkpoint_steps: 200
