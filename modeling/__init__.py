"""The code that travels with a model. It imports torch, transformers, nltk and its own siblings, nothing else."""

# First, because importing it registers the modules below, and none of them may be half loaded at that moment.
import transformers  # noqa: F401
