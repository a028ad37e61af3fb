# The whole UW system: the style features, and three values from the language model.
extends: lm
system: style-lm
c_values: [0.01, 0.05, 0.025, 0.0075, 0.00675, 0.005, 0.004, 0.003, 0.0025, 0.001]
