# The paper's GloVe and BiLSTM Diff-Net, equations 2 to 15, with the settings of its "Experimental Setups".
system: bilstm
match_module: true
head_dropout: 0.0
epochs: 8
patience: 8
# Cross-validation fixed the epochs. A tenth of Story Cloze is too few rows to choose among them.
keep_last_epoch: true
batch_size: 32
learning_rate: 0.001
schedule: exponential
epoch_decay: 0.8
max_grad_norm: 5.0
precision: fp32
checkpoint_steps: 200
