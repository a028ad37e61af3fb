"""The code that travels with a model. It imports its own siblings, and nothing else of hf-diffnet."""
