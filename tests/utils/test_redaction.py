"""No folder of the user's reaches a message, a saved record or a page."""

import pytest

from modbias.utils.redaction import redact_model_path, redact_path, short_name


@pytest.mark.parametrize(
    ("path", "in_message", "in_record", "on_page"),
    [
        ("/srv/models/tiny", "models/tiny", "./tiny", "…/tiny"),
        ("/home/someone/tiny", "tiny", "./tiny", "…/tiny"),
        ("local/tiny", "local/tiny", "./tiny", "local/tiny"),
        ("hub-owner/tiny", "hub-owner/tiny", "hub-owner/tiny", "hub-owner/tiny"),
    ],
)
def test_paths_are_shortened_and_hub_names_stay(tmp_path, monkeypatch, path, in_message, in_record, on_page):
    (tmp_path / "local/tiny").mkdir(parents=True)
    monkeypatch.chdir(tmp_path)
    assert (short_name(path), redact_model_path(path), redact_path(path)) == (in_message, in_record, on_page)
