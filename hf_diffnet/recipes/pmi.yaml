# Ranks by log p(ending | story) - log p(ending).
extends: lm
system: pmi
