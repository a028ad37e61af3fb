"""A recipe's values, as they are typed and as they are stored."""

from dataclasses import asdict
from pathlib import Path

import pytest

from hf_diffnet.errors import RecipeError
from hf_diffnet.recipes import load_recipe, recipe_names, to_yaml


@pytest.mark.parametrize(
    ("recipe", "key", "given", "value"),
    [
        ("fast", "epochs", "4", 4),
        ("fast", "weight_decay", 1, 1.0),
        ("fast", "learning_rate", "3e-5", 0.00003),
        ("fast", "calibrate", "No", False),
        ("fast", "nli_head", True, True),
        ("fast", "max_steps", "none", None),
        ("fast", "name", "none", "none"),
        ("fast", "encoder", Path("~/bert"), str(Path.home() / "bert")),
        ("style", "c_values", "[0.5, 2]", [0.5, 2.0]),
        ("style", "c_values", 2, [2.0]),
        ("bilstm", "match_features", "", []),
    ],
)
def test_a_value_gets_its_keys_type(recipe, key, given, value):
    assert repr(getattr(load_recipe(recipe, **{key: given}), key)) == repr(value)


@pytest.mark.parametrize(
    ("key", "given"),
    [("epochs", 0), ("epochs", True), ("max_steps", -1), ("warmup", "inf"), ("encoder", " "), ("layout", "wide")],
)
def test_a_bad_value_is_named_with_its_key_and_place(key, given):
    with pytest.raises(RecipeError, match=f"{key} in the options is {given!r}"):
        load_recipe("fast", **{key: given})


@pytest.mark.parametrize("name", recipe_names())
def test_a_stored_recipe_opens_as_it_was(tmp_path, name):
    recipe = load_recipe(name)
    retired = {"corpus": "rocstories:train", "corpus_stories": 0, "teacher": None}
    (tmp_path / "recipe.yaml").write_text(to_yaml(asdict(recipe) | (retired if recipe.system == "transformer" else {})))
    assert load_recipe(tmp_path / "recipe.yaml") == recipe
