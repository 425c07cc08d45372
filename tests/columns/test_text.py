"""The TF-IDF encoder tokenizes with the settings that it stores."""

from dataclasses import replace

import polars as pl
import pytest

from foretaste.columns.text import TfidfEncoder


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, {"red", "car", "red car"}),
        ({"max_character_count": 3}, {"red"}),
        ({"token_pattern": r"c\w+"}, {"car"}),
    ],
)
def test_encoder_uses_stored_tokenizer_settings(changes, expected):
    encoder = replace(TfidfEncoder.fit("x", pl.Series(["red car"] * 3)), **changes)
    matrix = encoder.encode(pl.Series(["Red car"]))
    assert {encoder.terms[index] for index in matrix.indices} == expected
