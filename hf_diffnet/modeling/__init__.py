"""The code that travels with a model. It imports its own siblings, and needs the rest of hf-diffnet only to publish."""
