"""Mistakes that the user can mend. The command line prints their message and exits with status 2."""


class DiffNetError(ValueError):
    """The base of every error that this package raises on purpose."""


class DataError(DiffNetError):
    """A data file or split is missing, unreadable or ambiguous."""


class ModelError(DiffNetError):
    """A model can't be found, opened or published."""


class RecipeError(DiffNetError):
    """A recipe, one of its keys or one of its values is unknown."""


class TrainingError(DiffNetError):
    """A run can't start, resume or go on."""
