"""The training data of the saved files. Changing one invalidates the files of earlier releases."""

import csv
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

ROW_COUNT = 120
# A permutation of the rows, of which each messy column and its target are functions.
RANKS = (np.arange(ROW_COUNT) * 37 % ROW_COUNT).tolist()
DATES = pd.Timestamp("2024-01-05") + pd.to_timedelta([3 * rank for rank in RANKS], unit="D")


def make_mixed_table():
    """Return `X`, a regression target and class labels."""
    n = np.arange(80)
    X = pd.DataFrame(
        {
            "size": np.where(n % 11, n * 37 % 50, np.nan),
            "weight": [f"{k * 13 % 29},5 kg" for k in n],
            "shop": [f"shop{k % 30}" for k in n],
            "kind": np.array(["a", "b", "c"])[n % 3],
            "sold": [f"{k % 28 + 1}/{k % 12 + 1:02}/2024" for k in n],
            "note": [f"a {'good' if k % 2 else 'bad'} thing, number w{k % 40}" for k in n],
        }
    )
    y = X["size"].fillna(20).to_numpy() / 10 + 2 * (n % 2) + n % 3 + n**3 % 97 / 30
    return X, y, np.array(["low", "mid", "high"])[np.digitize(y, [5, 7])]


def make_encoder_table():
    """Return a table with tokens, a vector, a difference of dates and a remainder."""
    n = np.arange(80)
    start = pd.to_datetime(1_700_000_000 + n * 200_003, unit="s")
    X = pd.DataFrame(
        {
            "dose": [f"{k % 37} mg" if k % 4 else ["<5 mg", "unknown"][k % 8 // 4] for k in n],
            "embedding": [[k % 5 / 4, k % 7 / 6] for k in n],
            "start": start,
            "end": start + pd.to_timedelta(n % 9, unit="s"),
            "reading": (n % 2) * 10**12 + n * 13 % 80,
        }
    )
    return X, 3.0 * (n % 8 == 0) + n % 5 + n % 9 / 3 + n**3 % 97 / 200


def make_ratio_table():
    """Return a table whose target is the ratio of two columns."""
    n = np.arange(600)
    X = pd.DataFrame({"a": 1 + n * 37 % 101, "b": 20 + n * 53 % 103, "c": n * 11 % 7})
    return X, np.sin(3 * X.a / X.b).to_numpy()


def make_sparse_table():
    rows, columns = np.ogrid[:ROW_COUNT, :40]
    counts = np.where((rows * 7 + columns * 13) % 29 < 3, 1.0 + (rows + columns) % 4, 0)
    return sparse.csr_array(counts), counts[:, :5] @ np.arange(1, 6) + np.arange(ROW_COUNT) % 3


class MessyColumn(NamedTuple):
    """A column whose values determine most of the target."""

    values: Sequence
    signal: Sequence[float] = RANKS
    name: str = "x"
    kind: str | None = None  # for `column_kinds`

    def make_frame(self):
        return pd.DataFrame({self.name: self.values, "z": np.arange(ROW_COUNT) % 7})

    def make_target(self):
        return self.signal / np.std(self.signal) + np.arange(ROW_COUNT) ** 3 % 11 / 10

    def write_csv(self, path):
        frame = self.make_frame()
        with path.open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([frame.columns, *frame.itertuples(index=False)])


def _format_ranks(format_rank, **options):
    return MessyColumn([format_rank(rank) for rank in RANKS], **options)


def _format_dates(date_format, **options):
    return MessyColumn(list(DATES.strftime(date_format)), **options)


def _cycle_categories(*categories):
    codes = [rank % len(categories) for rank in RANKS]
    return MessyColumn([categories[code] for code in codes], codes)


MESSY_COLUMNS = {
    "percentages": _format_ranks(lambda rank: f"{rank // 2}.{rank % 2 * 5}%"),
    "fractions": _format_ranks(lambda rank: rank / 125),
    "decimal_commas": _format_ranks(lambda rank: f"{rank + 1}.234,5"),
    "thousands_commas": _format_ranks(lambda rank: f"{rank + 1},234.5"),
    "thousands_spaces": _format_ranks(lambda rank: f"{rank + 1} 234,5"),
    "declared_decimal_commas": _format_ranks(lambda rank: f"{rank + 1},234", kind="decimal-comma"),
    "declared_decimal_points": _format_ranks(lambda rank: f"{rank + 1},234", kind="decimal-point"),
    "currency": _format_ranks(lambda rank: f"${rank - 30}" if rank >= 30 else f"({30 - rank})"),
    "units": _format_ranks(lambda rank: f"{rank // 2} kg"),
    "missing_markers": _format_ranks(
        lambda rank: f"{rank}.5" if rank % 9 else ("NA", "n/a", "?", "-", "#DIV/0!")[rank % 5]
    ),
    "stray_words": _format_ranks(lambda rank: f"{rank}.5" if rank % 70 else "unknown"),
    "clock_times": _format_ranks(lambda rank: f"{rank // 6:02}:{rank % 6}0:00"),
    "time_objects": MessyColumn(list(pd.to_datetime([600 * r for r in RANKS], unit="s").time)),
    "durations": MessyColumn(pd.to_timedelta([10 * rank for rank in RANKS], unit="min")),
    "booleans": _cycle_categories(False, True),
    "boolean_strings": _cycle_categories("false", "TRUE"),
    "timestamps": MessyColumn(DATES + pd.to_timedelta(RANKS, unit="h")),
    "aware_timestamps": MessyColumn(DATES.tz_localize("Europe/Paris")),
    "iso_timestamps": _format_dates("%Y-%m-%d %m:%d:00"),
    "day_first_dates": _format_dates("%d/%m/%Y"),
    "month_first_dates": _format_dates("%m/%d/%y"),
    "declared_day_first_dates": _format_ranks(
        lambda rank: f"{rank % 12 + 1:02}/{rank // 12 + 1:02}/2024", kind="day-first"
    ),
    "dotted_dates": _format_dates("%d.%m.%Y"),
    "abbreviated_month_dates": _format_dates("%d-%b-%y"),
    "full_month_dates": _format_dates("%B %d, %Y"),
    "excel_day_numbers": _format_ranks(lambda rank: 45_296 + 3 * rank, name="sold_on"),
    "compact_dates": MessyColumn(DATES.strftime("%Y%m%d").astype(int), name="date"),
    "zero_padded_codes": _cycle_categories("007", "012", "120", "001", "045"),
    "case_sensitive_levels": _cycle_categories("AA", "Aa", "aa"),
    "case_insensitive_levels": MessyColumn(
        [("North", "south", "north ", "SOUTH.")[rank % 4] for rank in RANKS],
        [rank % 2 for rank in RANKS],
    ),
    "country_codes": _cycle_categories("FR", "NA", "DE", "", "US"),
}
