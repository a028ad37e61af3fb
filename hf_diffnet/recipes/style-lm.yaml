# The whole UW system: the style features, and three values from the language model.
extends: lm
system: style-lm
