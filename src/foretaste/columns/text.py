"""Free text as TF-IDF vectors of words and word pairs, computed without the target."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from foretaste.columns.lazy_imports import pl
from foretaste.serialization.registry import serializable
from foretaste.utils.arrays import (
    Array,
    Matrix,
    compute_squared_norms,
    get_strided_slice,
    iterate_chunks,
)

# These scripts have no spaces, so each character counts as a word.
_UNSPACED_SCRIPTS = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}"
_TOKEN_PATTERN = rf"[{_UNSPACED_SCRIPTS}]|[\w--[{_UNSPACED_SCRIPTS}]]+|[!?\p{{So}}]"
_MAX_CHARACTER_COUNT = 10_000  # read from each cell
_CHUNK_BYTES = 3_000_000  # also the size of the sample that gives the vocabulary
_MAX_TERM_COUNT = 50_000
_MIN_WORD_COUNT, _MIN_DISTINCT_FRACTION = 3, 0.25
_KEYWORD_SAMPLE_SIZE, _MIN_KEYWORD_COUNT, _MAX_KEYWORD_FRACTION = 2_000, 5, 0.9


def is_free_text(sample: pl.Series) -> bool:
    """Return whether the cells have several words each, and seldom repeat."""
    cells = sample.drop_nulls().str.head(200)
    if len(cells) < 10 or cells.n_unique() < max(_MIN_DISTINCT_FRACTION * len(cells), 10):
        return False
    word_counts = cells.str.count_matches(rf"[{_UNSPACED_SCRIPTS}]|(^|\s)\pL")
    return bool(word_counts.to_numpy().mean() >= _MIN_WORD_COUNT)


def has_keywords(text: pl.Series) -> bool:
    """Return whether many cells have a word that recurs in some others, but not in all.

    >>> has_keywords(pl.Series([f"{'UBER' if n % 2 else 'LYFT'} {n}" for n in range(20)]))
    True
    >>> has_keywords(pl.Series([f"order {n}" for n in range(20)]))
    False
    """
    cells = text.drop_nulls()
    cells = (
        cells[get_strided_slice(len(cells), _KEYWORD_SAMPLE_SIZE)].str.head(200).str.to_lowercase()
    )
    cells = cells.str.replace_all(r"\b[0-9a-f][-0-9a-f]{7,}\b", "")  # hashes and UUIDs
    token_lists = cells.str.extract_all(r"^[a-zß-ԯ]+|[a-zß-ԯ]{2,}").list.unique()
    words = token_lists.alias("word").to_frame().with_row_index("row").explode("word").drop_nulls()
    min_count = max(_MIN_KEYWORD_COUNT, len(cells) / 200)
    is_keyword = pl.len().over("word").is_between(min_count, _MAX_KEYWORD_FRACTION * len(cells))
    return words.filter(is_keyword)["row"].n_unique() > len(cells) / 3


def compute_log_lengths(text: pl.Series) -> Array:
    """Return the logarithm of each cell's character count, or NaN for an empty cell."""
    counts = text.str.strip_chars().str.len_chars().fill_null(0).to_numpy()
    return np.log(np.where(counts > 0, counts, np.nan), dtype=np.float32)


@serializable("text", keys={"idf": "rarities"})
@dataclass(frozen=True, eq=False)
class TfidfEncoder:
    name: str
    terms: tuple[str, ...]  # those in at least two rows
    idf: Array
    splits_digits: bool = False  # "UBER48213" is then two words
    token_pattern: str = _TOKEN_PATTERN
    max_character_count: int = _MAX_CHARACTER_COUNT

    @classmethod
    def fit(cls, name: str, text: pl.Series, splits_digits: bool = False) -> TfidfEncoder:
        encoder = cls(name, (), np.empty(0), splits_digits)
        sample = text[get_strided_slice(len(text), encoder._count_chunk_rows(text))]
        counts = encoder._extract_terms(sample).unique().group_by("term").len()
        term_counts = counts.filter(pl.col("len") > 1).sort("len", "term", descending=True)
        term_counts = term_counts.head(_MAX_TERM_COUNT)
        idf = 1 + np.log(len(sample) / term_counts["len"].to_numpy())
        return replace(encoder, terms=tuple(term_counts["term"]), idf=idf.astype(np.float32))

    @cached_property
    def _vocabulary(self) -> pl.Enum:
        return pl.Enum(self.terms)

    def encode(self, text: pl.Series) -> Matrix:
        """Return a sparse matrix of rows x terms, whose rows have unit norm."""
        batches = iterate_chunks(max(len(text), 1), self._count_chunk_rows(text))
        return sparse.vstack([self._encode_chunk(text[rows]) for rows in batches], format="csr")

    def _encode_chunk(self, text: pl.Series) -> Matrix:
        codes = pl.col("term").cast(self._vocabulary, strict=False).to_physical().cast(pl.Int32)
        matches = self._extract_terms(text).with_columns(codes).drop_nulls()
        rows, terms = matches["row"].to_numpy().astype(np.int32), matches["term"].to_numpy()
        shape = len(text), len(self.terms)
        matrix = sparse.csr_array((np.ones(len(rows), dtype=np.float32), (rows, terms)), shape)
        matrix.data = self.idf[matrix.indices]
        matrix.data /= np.repeat(np.sqrt(compute_squared_norms(matrix)), np.diff(matrix.indptr))
        return matrix

    def _count_chunk_rows(self, text: pl.Series) -> int:
        byte_count = (
            text.str.len_bytes().clip(upper_bound=self.max_character_count).cast(pl.Int64).sum()
        )
        return max(int(_CHUNK_BYTES * len(text) / max(byte_count, 1)), 1)

    def _extract_terms(self, text: pl.Series) -> pl.DataFrame:
        """Return a (row, term) pair for each word and each pair of adjacent words."""
        text = text.str.head(self.max_character_count).str.normalize("NFKC").str.to_lowercase()
        if self.splits_digits:
            text = text.str.replace_all("_", " ").str.replace_all("[0-9]+", " $0 ")
        token_lists = (
            text.str.extract_all(self.token_pattern).alias("term").to_frame().with_row_index("row")
        )
        words = token_lists.explode("term").drop_nulls()
        term, row = pl.col("term"), pl.col("row")
        bigrams = words.select(row, pl.when(row == row.shift(-1)).then(term + " " + term.shift(-1)))
        return pl.concat([words, bigrams.drop_nulls()])
