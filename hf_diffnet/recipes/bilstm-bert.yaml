# Equation 16: the BiLSTM Diff-Net, and the mean of a frozen BERT-large's last layer.
extends: bilstm
encoder: google-bert/bert-large-uncased
encoder_reads_story: true
# The paper doesn't say what BERT reads here. This order is three points better in cross-validation.
encoder_layout: story-ending
