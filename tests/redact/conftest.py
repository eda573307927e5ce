import pytest

from secfedner import Redactor, Tagger


@pytest.fixture(scope="session")
def tagger(model):
    return Tagger.load(model)


@pytest.fixture
def redactor(tagger, tmp_path):
    """Makes a redactor from a profile's text."""

    def make(profile="", key=b"k" * 32, recall=None):
        (path := tmp_path / "profile.toml").write_text(profile, "utf-8")
        return Redactor(tagger, path, key, recall)

    return make
