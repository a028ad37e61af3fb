"""Examples, and the files that they come from. Nothing here knows a model."""
