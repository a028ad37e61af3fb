import os
import shutil
import tempfile
import threading

os.environ.setdefault("OMP_NUM_THREADS", "1")  # the models are tiny, and several tests start processes of their own
os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ["HF_MODULES_CACHE"] = tempfile.mkdtemp(prefix="hf-diffnet-tests-")  # one for each worker

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

# Slow, like the tests that carry the mark themselves.
SLOW = {
    "test_rows_without_a_cue_seldom_raise_an_alarm",
    "test_the_hard_rows_lose_the_cue_and_are_not_biased_the_other_way",
    "test_a_page_fits_a_phone_and_shows_markup_as_text",
    "test_a_small_file_that_unpacks_past_a_limit_is_refused_within_two_gigabytes",
    "test_any_bytes_give_examples_or_our_own_error",
    "test_any_examples_that_we_write_read_back",
    "test_a_saved_folder_works_without_the_package_and_a_transformer_without_nltk",
    "test_importing_the_package_registers_it_in_either_order",
    "test_the_stock_trainer_trains_the_model",
    "test_order_padding_and_other_rows_change_no_score",
    "test_an_encoder_of_any_family_trains_saves_and_scores_at_its_length_limit",
    "test_a_batch_scored_by_convolutions_has_the_scores_of_its_rows_alone",
}


def pytest_itemcollected(item):
    if item.originalname in SLOW or item.get_closest_marker("real_data") or item.get_closest_marker("hub_model"):
        item.add_marker(pytest.mark.slow)


def pytest_runtest_setup(item):
    if item.get_closest_marker("real_data") and not os.environ.get("HF_DIFFNET_DATA"):
        pytest.skip("HF_DIFFNET_DATA is not set")


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """Tiny random encoders, vectors and trained model folders, each made once. Tests must not change them."""
    from huggingface_hub import constants
    from tiny_models import Tiny

    root = tmp_path_factory.mktemp("tiny")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(constants, "HF_HOME", str(root / "home"))  # where frozen features are cached
        yield Tiny(root)


@pytest.fixture
def builtin(tiny, monkeypatch):
    """A tiny model in place of `builtin:ranker`. Gives its folder."""
    if not (folder := tiny.root / "builtin/ranker").exists():
        shutil.copytree(tiny.trained("adapter"), folder)
    monkeypatch.setattr("hf_diffnet.storage.folder.BUILTIN", folder.parent)
    return folder


@pytest.fixture
def cli(capsys):
    """Run the command line in this process, and give (status, standard output, standard error)."""
    from hf_diffnet.cli.main import main

    def run(*words):
        capsys.readouterr()
        status = main([str(word) for word in words])
        return status, *capsys.readouterr()

    return run


@pytest.fixture
def hub(monkeypatch, tmp_path):
    """A Hub on loopback, in place of the real one."""
    from fake_hub import TOKEN, FakeHub
    from huggingface_hub import constants

    server = FakeHub()
    threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.01}, daemon=True).start()
    monkeypatch.setenv("HF_TOKEN", TOKEN)
    monkeypatch.setattr(constants, "ENDPOINT", server.url)
    monkeypatch.setattr(
        constants, "HUGGINGFACE_CO_URL_TEMPLATE", server.url + "/{repo_id}/resolve/{revision}/{filename}"
    )
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub-cache"))
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_XET", True)
    yield server
    server.shutdown()
    server.server_close()
