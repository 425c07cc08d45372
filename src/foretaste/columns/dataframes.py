"""One interface to records and to pandas, Polars, Arrow, NumPy and SciPy tables."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import chain
from typing import Any, Literal, Protocol, cast

import numpy as np
from scipy import sparse

from foretaste.columns.conversion import (
    convert_to_vectors,
    factorize_strings,
    format_durations,
    format_objects,
    format_value,
    is_missing_value,
    pad_decimals,
)
from foretaste.columns.lazy_imports import is_instance, pd, pl
from foretaste.exceptions import DataError, format_names, get_first_line
from foretaste.utils.arrays import Array, Matrix, to_dense
from foretaste.utils.limits import COLUMN_LIMIT, SPARSE_COLUMN_LIMIT

type PhysicalType = Literal["number", "timestamp", "category", "text"]
type Record = Mapping[Any, Any]  # column name -> value
_NUMBER_TYPES = (int, float, np.bool, np.integer, np.floating)  # timedelta64 is an np.integer
_MAX_FACTORIZED_ROW_COUNT = 3_000  # up to this, a dict factorizes faster than Polars builds an Enum


class Frame(Protocol):
    """A read-only table, whose columns are addressed by index."""

    names: tuple[str, ...]
    is_named: bool  # False if the names are only column indices
    n_rows: int
    density: float  # the fraction of cells that are stored

    @property
    def physical_types(self) -> Sequence[PhysicalType]: ...

    @property
    def duration_indices(self) -> Collection[int]:
        """The "number" columns that hold durations, which `get_numbers` gives in seconds."""

    def take(self, rows: Array | slice) -> Frame: ...

    def get_numbers(self, columns: Sequence[int]) -> Matrix:
        """Return "number" columns as one float64 matrix, with NaN for missing values."""

    def get_timestamps(self, column: int) -> Array:
        """Return a "timestamp" column as UTC timestamps."""

    def get_utc_offsets(self, column: int) -> Array:
        """Return a "timestamp" column's offsets in seconds, or NaN if it has no time zone."""

    def factorize(self, column: int) -> tuple[Array, Sequence[object]]:
        """Return each row's index among the distinct values (-1 if missing), and those values."""

    def get_text(self, column: int) -> pl.Series:
        """Return any column as strings that the number and date parsers read without loss."""

    def get_vectors(self, column: int) -> pl.Series | None:
        """Return a column that holds sequences of numbers as lists, and None for any other."""


def as_frame(X: Any) -> Frame:
    """Wrap a table, a record (a mapping from column name to value) or a list of records."""
    frame: Frame
    if getattr(X, "ndim", 2) == 2 and hasattr(X, "shape"):
        (SPARSE_COLUMN_LIMIT if sparse.issparse(X) else COLUMN_LIMIT).check(X.shape[1], "The table")
    if is_instance(X, "pandas", "DataFrame"):
        frame = PandasFrame(X)
    elif is_instance(X, "polars", "DataFrame"):
        frame = PolarsFrame(X)
    elif is_instance(X, "polars", "LazyFrame"):
        frame = PolarsFrame(X.collect())
    elif isinstance(X, Mapping) and not hasattr(X, "shape"):  # a sparse DOK matrix is a dict
        _check_single_record(X)
        frame = RecordFrame.from_records([X])
    elif isinstance(X, list | tuple) and any(isinstance(row, Mapping) for row in X):
        frame = RecordFrame.from_records(X)
    elif hasattr(X, "__arrow_c_stream__") and hasattr(X, "schema"):
        check_unique_names(X.schema.names)
        frame = PolarsFrame(_convert_arrow_table(X))
    elif is_instance(X, "numpy.ma", "MaskedArray") and X.ndim == 2:
        frame = PandasFrame(pd.DataFrame(X).infer_objects())  # masked cells become NaN
    else:
        array = X if _is_numeric_matrix(X) else _check_array(X)
        is_matrix = sparse.issparse(array) or _is_numeric_matrix(array)
        frame = MatrixFrame(array) if is_matrix else PandasFrame.from_array(array)
    check_unique_names(frame.names)
    return frame


def check_unique_names(names: Sequence[str]) -> None:
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise DataError(
            f"Several columns are named {format_names(repeated)}. Make the names unique."
        )


def _check_single_record(record: Record) -> None:
    if record and all(
        isinstance(value, Collection) and not isinstance(value, str | bytes)
        for value in record.values()
    ):
        raise DataError(
            f"X is a dict whose values ({format_names(record)}) are all collections, so it may be "
            "one record or a table of columns. Pass [X] for a record, or pandas.DataFrame(X)."
        )


def _convert_arrow_table(table: Any) -> pl.DataFrame:
    try:
        return pl.DataFrame(table)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise DataError(
            f"The Arrow table has an unsupported column type: {get_first_line(error)}. Cast that "
            "column, or pass table.to_pandas()."
        ) from error


def _is_numeric_matrix(X: Any) -> bool:
    is_array = type(X) is np.ndarray or sparse.issparse(X)
    return is_array and X.ndim == 2 and X.shape[1] > 0 and X.dtype.kind in "biuf"


def _check_array(X: Any) -> Matrix:
    from sklearn.utils import check_array  # slow to import

    if isinstance(X, list | tuple):  # otherwise one string would cast the whole batch to text
        X = np.array(X, dtype=object)
        X = X.astype(complex) if pd.api.types.infer_dtype(X.ravel()) == "complex" else X
    try:
        return check_array(
            X, accept_sparse="csr", dtype=None, ensure_all_finite=False, ensure_min_samples=0
        )
    except ValueError as error:
        raise DataError(f"X is not a table of rows and columns. {error}") from error


def _is_every_row(rows: Array | slice, row_count: int) -> bool:
    """A frame returns itself for these rows, and so keeps its cached columns."""
    return isinstance(rows, slice) and range(row_count)[rows] == range(row_count)


class PandasFrame:
    density = 1.0

    def __init__(self, native: pd.DataFrame) -> None:
        self._native = native
        labels = native.columns.tolist()
        self.names = tuple(map(str, labels))
        self.is_named = labels != list(range(len(labels)))
        self.n_rows = len(native)
        self._get_series = cache(lambda column: native.iloc[:, column])  # iloc is slow
        self._get_text = cache(self._convert_to_text)

    @classmethod
    def from_array(cls, array: Array) -> PandasFrame:
        frame = pd.DataFrame(array, copy=False)
        return cls(frame.infer_objects() if array.dtype == object else frame)

    @cached_property
    def _dtypes(self) -> list[Any]:
        return self._native.dtypes.tolist()

    @cached_property
    def physical_types(self) -> Sequence[PhysicalType]:
        return [self._get_physical_type(dtype) for dtype in self._dtypes]

    @cached_property
    def duration_indices(self) -> Collection[int]:
        return {column for column, dtype in enumerate(self._dtypes) if dtype.kind == "m"}

    @staticmethod
    def _get_physical_type(dtype: Any) -> PhysicalType:
        if dtype.kind in "biufm":
            return "number"
        if dtype.kind == "M":
            return "timestamp"
        return "category" if isinstance(dtype, pd.CategoricalDtype) else "text"

    def take(self, rows: Array | slice) -> PandasFrame:
        return self if _is_every_row(rows, self.n_rows) else PandasFrame(self._native.iloc[rows])

    def get_numbers(self, columns: Sequence[int]) -> Matrix:
        is_whole = list(columns) == list(range(len(self.names)))
        block = self._native if is_whole else self._native.iloc[:, columns]
        if self.duration_indices:
            block = block.copy(deep=False)
            for position, column in enumerate(columns):
                if column in self.duration_indices:
                    block.isetitem(position, self._get_series(column).dt.total_seconds())
        return block.to_numpy(dtype=np.float64, na_value=np.nan)

    def get_timestamps(self, column: int) -> Array:
        timestamps = pd.DatetimeIndex(pd.to_datetime(self._get_series(column), utc=True))
        return timestamps.tz_localize(None).to_numpy(dtype="datetime64[us]")

    def get_utc_offsets(self, column: int) -> Array:
        is_numpy = isinstance(self._dtypes[column], np.dtype)
        if is_numpy or (timestamps := pd.DatetimeIndex(self._get_series(column))).tz is None:
            return np.full(self.n_rows, np.nan)
        return (timestamps.tz_localize(None) - timestamps.tz_convert(None)).total_seconds().values

    def factorize(self, column: int) -> tuple[Array, Sequence[object]]:
        series = self._get_series(column)
        if series.dtype == object and pd.api.types.infer_dtype(series) not in (
            "string",
            "empty",
            "boolean",
        ):
            # Lists have no hash, and 1 equals True: either way the batch would affect a row.
            series = series.map(format_value, na_action="ignore")
        elif series.dtype == np.float32:  # 0.1 rather than 0.10000000149
            series = series.astype(str).astype(np.float64)
        try:
            codes, values = pd.factorize(series.array)
        except NotImplementedError:  # nested Arrow types
            codes, values = pd.factorize(series.map(format_value, na_action="ignore").array)
        return codes, values.tolist()

    def get_text(self, column: int) -> pl.Series:
        return self._get_text(column)

    def _convert_to_text(self, column: int) -> pl.Series:
        series = self._get_series(column)
        if column in self.duration_indices:
            return format_durations(self.get_numbers([column])[:, 0])
        if isinstance(series.dtype, pd.StringDtype) or pd.api.types.infer_dtype(series) == "string":
            return pl.Series(series.to_numpy(object, na_value=None).tolist(), dtype=pl.String)
        return format_objects(series.astype(object).to_numpy(), series.isna().to_numpy())

    def get_vectors(self, column: int) -> pl.Series | None:
        if self.physical_types[column] != "text" or isinstance(
            self._dtypes[column], pd.StringDtype
        ):
            return None
        series = self._get_series(column)
        return convert_to_vectors(series.astype(object).to_numpy(), series.isna().to_numpy())


class PolarsFrame:
    density = 1.0

    def __init__(self, native: pl.DataFrame) -> None:
        self._native = native
        self.names = tuple(native.columns)
        self.is_named = True
        self.n_rows = native.height

    @cached_property
    def _columns(self) -> list[pl.Series]:
        return self._native.get_columns()

    @cached_property
    def _dtypes(self) -> list[pl.DataType]:
        return self._native.dtypes

    @cached_property
    def physical_types(self) -> Sequence[PhysicalType]:
        return [self._get_physical_type(type(dtype)) for dtype in self._dtypes]

    @cached_property
    def duration_indices(self) -> Collection[int]:
        return {column for column, dtype in enumerate(self._dtypes) if type(dtype) is pl.Duration}

    @staticmethod
    @cache
    def _get_physical_type(dtype: type[pl.DataType]) -> PhysicalType:
        if dtype.is_numeric() or dtype in (pl.Boolean, pl.Duration, pl.Null):
            return "number"
        if dtype in (pl.Date, pl.Datetime):
            return "timestamp"
        return "category" if dtype in (pl.Categorical, pl.Enum) else "text"

    def take(self, rows: Array | slice) -> PolarsFrame:
        return self if _is_every_row(rows, self.n_rows) else PolarsFrame(self._native[rows])

    def get_numbers(self, columns: Sequence[int]) -> Matrix:
        numbers = np.empty((self.n_rows, len(columns)), order="F")
        for position, column in enumerate(columns):
            series = self._columns[column]
            if column in self.duration_indices:
                series = series.dt.total_microseconds() / 1e6
            numbers[:, position] = series.cast(pl.Float64).to_numpy()
        return numbers

    def get_timestamps(self, column: int) -> Array:
        return self._columns[column].to_numpy().astype("datetime64[us]")

    def get_utc_offsets(self, column: int) -> Array:
        series = self._columns[column]
        if getattr(series.dtype, "time_zone", None) is None:
            return np.full(self.n_rows, np.nan)
        offsets = series.dt.base_utc_offset() + series.dt.dst_offset()
        return offsets.dt.total_seconds().cast(pl.Float64).to_numpy()

    def factorize(self, column: int) -> tuple[Array, Sequence[object]]:
        series = self._columns[column]
        if series.dtype.is_float():
            text = series.fill_nan(None).cast(pl.String)
        else:
            text = self.get_text(column)
        if len(text) <= _MAX_FACTORIZED_ROW_COUNT:
            return factorize_strings(text.to_list())
        values = text.drop_nulls().unique(maintain_order=True)
        indices = text.cast(pl.Enum(values)).to_physical().cast(pl.Int64).fill_null(-1)
        return indices.to_numpy(), values.to_list()

    def get_text(self, column: int) -> pl.Series:
        series = self._columns[column]
        if type(self._dtypes[column]) is pl.String:
            return series
        if column in self.duration_indices:
            return format_durations(self.get_numbers([column])[:, 0])
        if series.dtype.is_float():
            return pad_decimals(series.fill_nan(None).cast(pl.String))
        if series.dtype.is_decimal():
            return pad_decimals(series.cast(pl.String))
        if series.dtype.is_nested() or isinstance(
            series.dtype, pl.Object | pl.Binary | pl.BaseExtension
        ):
            values = [None if value is None else format_value(value) for value in series.to_list()]
            return pl.Series(values, dtype=pl.String)
        return series.cast(pl.String)

    def get_vectors(self, column: int) -> pl.Series | None:
        dtype = self._dtypes[column]
        if isinstance(dtype, pl.List | pl.Array) and dtype.inner.is_numeric():
            return self._columns[column].cast(pl.List(pl.Float64))
        return None


class _FrameWithoutTemporalTypes:
    """Base class of the frames that have no timestamp or duration columns."""

    duration_indices: Collection[int] = ()

    def get_timestamps(self, column: int) -> Array:
        raise TypeError(f"Column {column} does not have the physical type 'timestamp'.")

    get_utc_offsets = get_timestamps


class MatrixFrame(_FrameWithoutTemporalTypes):
    """A numeric NumPy array or a SciPy sparse matrix."""

    def __init__(self, native: Matrix) -> None:
        self._is_sparse = sparse.issparse(native)
        self._native = sparse.csr_array(native) if self._is_sparse else native
        self.n_rows, column_count = native.shape
        self.names = tuple(map(str, range(column_count)))
        self.is_named = False
        self.density = (
            self._native.nnz / max(self.n_rows * column_count, 1) if self._is_sparse else 1.0
        )
        self.physical_types: Sequence[PhysicalType] = ["number"] * column_count

    def take(self, rows: Array | slice) -> MatrixFrame:
        return MatrixFrame(self._native[rows])

    def get_numbers(self, columns: Sequence[int]) -> Matrix:
        if not self._is_sparse and list(columns) == list(range(len(self.names))):
            return self._native.astype(np.float64, copy=False)
        return self._native[:, columns].astype(np.float64, copy=False)

    def factorize(self, column: int) -> tuple[Array, Sequence[object]]:
        return self._to_pandas(column).factorize(0)

    def get_text(self, column: int) -> pl.Series:
        return self._to_pandas(column).get_text(0)

    def get_vectors(self, column: int) -> pl.Series | None:
        return None

    def _to_pandas(self, column: int) -> PandasFrame:
        return PandasFrame.from_array(to_dense(self._native[:, [column]]))


class RecordFrame(_FrameWithoutTemporalTypes):
    """Columns of Python objects. Dates and durations among them are parsed from their text."""

    density = 1.0

    def __init__(self, columns: Mapping[Any, list[Any]], n_rows: int) -> None:
        self._keys, self._columns = [*columns], [*columns.values()]
        self.names = tuple(map(str, columns))
        self.is_named = not columns or self._keys != list(range(len(columns)))
        self.n_rows = n_rows

    @classmethod
    def from_records(cls, records: Sequence[Record]) -> RecordFrame:
        """A key that a record lacks is a missing value in that row."""
        for index, record in enumerate(records):
            if not isinstance(record, Mapping):
                raise DataError(
                    f"X is a list of records, but X[{index}] is {record!r:.60}. Pass a dict for "
                    "every row."
                )
        keys = dict.fromkeys(chain.from_iterable(records))
        COLUMN_LIMIT.check(len(keys), "The table")
        return cls({key: [record.get(key) for record in records] for key in keys}, len(records))

    @cached_property
    def _numbers(self) -> list[Array | None]:
        return [*map(self._convert_to_numbers, self._columns)]

    @staticmethod
    def _convert_to_numbers(values: list[Any]) -> Array | None:
        types = {*map(type, values)} - {type(None)}
        if np.timedelta64 not in types and all(issubclass(cls, _NUMBER_TYPES) for cls in types):
            with suppress(OverflowError):
                return np.array(values, dtype=np.float64)
        return None

    @cached_property
    def physical_types(self) -> Sequence[PhysicalType]:
        return ["text" if numbers is None else "number" for numbers in self._numbers]

    def take(self, rows: Array | slice) -> RecordFrame:
        if _is_every_row(rows, self.n_rows):
            return self
        indices = np.arange(self.n_rows)[rows].tolist()
        columns = ([values[index] for index in indices] for values in self._columns)
        frame = RecordFrame(dict(zip(self._keys, columns, strict=True)), len(indices))
        # A subset of the rows must keep the physical types of the whole table.
        frame._numbers = [None if numbers is None else numbers[rows] for numbers in self._numbers]
        return frame

    def get_numbers(self, columns: Sequence[int]) -> Matrix:
        numbers = np.array([self._numbers[column] for column in columns])
        return numbers.reshape(len(columns), self.n_rows).T

    def factorize(self, column: int) -> tuple[Array, Sequence[object]]:
        values = self._columns[column]
        if not self._has_only_strings(column):
            values = [None if is_missing_value(value) else format_value(value) for value in values]
        return factorize_strings(values)

    def get_text(self, column: int) -> pl.Series:
        values = self._columns[column]
        if self._has_only_strings(column):
            return pl.Series(values, dtype=pl.String)
        return format_objects(values, self._find_missing(column))

    def get_vectors(self, column: int) -> pl.Series | None:
        return convert_to_vectors(self._columns[column], self._find_missing(column))

    def _has_only_strings(self, column: int) -> bool:
        return {*map(type, self._columns[column])} <= {str, type(None)}

    def _find_missing(self, column: int) -> Array:
        return np.fromiter(map(is_missing_value, self._columns[column]), bool, self.n_rows)


@dataclass(frozen=True)
class _PartlyParsedFrame:
    frame: Frame
    parsed_numbers: Mapping[int, Array]
    physical_types: Sequence[PhysicalType]

    def __getattr__(self, name: str) -> Any:
        return getattr(self.frame, name)

    def take(self, rows: Array | slice) -> _PartlyParsedFrame:
        parsed_numbers = {column: values[rows] for column, values in self.parsed_numbers.items()}
        return _PartlyParsedFrame(self.frame.take(rows), parsed_numbers, self.physical_types)

    def get_numbers(self, columns: Sequence[int]) -> Matrix:
        numbers = np.empty((self.frame.n_rows, len(columns)), order="F")
        is_stored = np.array([column not in self.parsed_numbers for column in columns], dtype=bool)
        numbers[:, is_stored] = self.frame.get_numbers(np.compress(is_stored, columns).tolist())
        for position in np.flatnonzero(~is_stored).tolist():
            numbers[:, position] = self.parsed_numbers[columns[position]]
        return numbers


def with_parsed_numbers(frame: Frame, parsed_numbers: Mapping[int, Array]) -> Frame:
    """Return `frame` as if the text columns in `parsed_numbers` were stored as those values."""
    if not parsed_numbers:
        return frame
    physical_types = list(frame.physical_types)
    for column in parsed_numbers:
        physical_types[column] = "number"
    return cast(Frame, _PartlyParsedFrame(frame, parsed_numbers, physical_types))
