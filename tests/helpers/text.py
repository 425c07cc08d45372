"""A generated table with a free-text column."""

import numpy as np
import pandas as pd


def make_reviews(n_rows, seed):
    """Return `X` and `y`, where `y` is True for "very good" and "not bad", so it needs bigrams."""
    rng = np.random.default_rng(seed)
    noise_words = [f"w{index}" for index in range(300)]
    is_good, is_negated = rng.random((2, n_rows)) < [[0.5], [0.3]]
    bigrams = zip(
        np.where(is_negated, "not", "very"), np.where(is_good, "good", "bad"), strict=True
    )
    reviews = [" ".join([*rng.choice(noise_words, 4), *bigram, "thing"]) for bigram in bigrams]
    return pd.DataFrame({"review": reviews, "size": rng.random(n_rows)}), is_good != is_negated
