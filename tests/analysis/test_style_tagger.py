from unittest.mock import Mock

import pytest
from audit_fakes import needs_tagger

from hf_diffnet.baselines import style_features as tagger
from hf_diffnet.baselines.style_features import style_features
from hf_diffnet.errors import DiffNetError


@pytest.fixture(autouse=True)
def download(monkeypatch):
    monkeypatch.setattr(tagger.nltk, "download", Mock())
    tagger.load_tagger.cache_clear()
    yield tagger.nltk.download
    tagger.load_tagger.cache_clear()


def test_a_missing_tagger_is_downloaded_once(monkeypatch, download):
    installed = object()
    monkeypatch.setattr(tagger, "PerceptronTagger", Mock(side_effect=[LookupError, installed]))
    assert tagger.load_tagger() is tagger.load_tagger() is installed
    assert [call.args for call in download.call_args_list] == [("averaged_perceptron_tagger_eng",)]


@pytest.mark.parametrize("failure", [ValueError("no network"), PermissionError(), None])
def test_a_failed_download_says_how_to_get_the_tagger(monkeypatch, download, failure):
    monkeypatch.setattr(tagger, "PerceptronTagger", Mock(side_effect=LookupError))
    download.side_effect = failure
    with pytest.raises(DiffNetError, match=r"nltk\.downloader averaged_perceptron_tagger_eng.*NLTK_DATA"):
        tagger.load_tagger()


def test_a_damaged_tagger_is_reported(monkeypatch):
    monkeypatch.setattr(tagger, "PerceptronTagger", Mock(side_effect=ValueError("cut short")))
    with pytest.raises(DiffNetError, match="cut short.*--force"):
        tagger.load_tagger()


@needs_tagger
def test_content_words_become_their_tags_and_the_others_stay(download):
    features = style_features("Maria opened the red door.")
    assert features["pattern:START NNP VBD the JJ"] == features["pattern:the JJ NN ."] == 1
    download.assert_not_called()
