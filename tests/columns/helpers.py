"""Fits and applies a schema on columns given as keyword arguments."""

import polars as pl

from foretaste.columns.dataframes import as_frame
from foretaste.data.schema_fitting import fit_schema


def fit_columns(kinds=None, **columns):
    return fit_schema(as_frame(pl.DataFrame(columns)), kinds or {})


def encode_columns(schema, **columns):
    return schema.encode(as_frame(pl.DataFrame(columns)))
