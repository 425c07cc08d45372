"""Prediction through LightGBM's C API, without importing its Python package.

`import lightgbm` imports scikit-learn and pandas, which takes about 1 s. `Booster.predict` calls
the same C functions, so the results are identical.
"""

import ctypes
import weakref
from ctypes import byref, c_int, c_int64, c_void_p
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from scipy import sparse

from foretaste.exceptions import ModelFileError
from foretaste.utils.arrays import Array, Matrix

# Constants of LightGBM's c_api.h.
_DTYPE_FLOAT32, _DTYPE_FLOAT64, _DTYPE_INT64 = 0, 1, 3
_PREDICT_RAW_SCORE = 1
_START_ITERATION, _ALL_ITERATIONS = 0, -1

_PREDICT_OPTIONS = (_PREDICT_RAW_SCORE, _START_ITERATION, _ALL_ITERATIONS)


class NativeBooster:
    """A LightGBM booster handle, created from `model` in LightGBM's text format."""

    def __init__(self, library: ctypes.CDLL, model: bytes) -> None:
        self._library, self._model, self._handle = library, model, c_void_p()
        n_iterations, n_outputs = c_int(), c_int64()
        self._call_function(
            "LGBM_BoosterLoadModelFromString", model, byref(n_iterations), byref(self._handle)
        )
        # Daemon threads may still be predicting at interpreter exit.
        weakref.finalize(self, library.LGBM_BoosterFree, self._handle).atexit = False
        self._call_function(
            "LGBM_BoosterCalcNumPredict", self._handle, 1, *_PREDICT_OPTIONS, byref(n_outputs)
        )
        self._n_outputs = n_outputs.value

    def __reduce__(self) -> tuple[object, tuple[bytes]]:
        return load_native_booster, (self._model,)

    def predict_raw(self, X: Matrix) -> Array:
        """Return the sums of the trees, of shape (n_rows, n_outputs), using one thread."""
        n_rows, n_features = X.shape
        is_float64 = X.dtype == np.float64
        dtype, dtype_code = (
            (np.float64, _DTYPE_FLOAT64) if is_float64 else (np.float32, _DTYPE_FLOAT32)
        )
        if sparse.issparse(X):
            X = X.tocsr()
            indptr = np.ascontiguousarray(X.indptr, np.int64).ctypes
            indices = np.ascontiguousarray(X.indices, np.int32).ctypes
            data = np.ascontiguousarray(X.data, dtype).ctypes
            sizes = map(c_int64, (len(X.indptr), len(X.data), n_features))
            function_name = "LGBM_BoosterPredictForCSR"
            inputs = [indptr, _DTYPE_INT64, indices, data, dtype_code, *sizes]
        else:
            is_row_major = not X.flags.f_contiguous
            data = np.asarray(X, dtype, order="C" if is_row_major else "F").ctypes
            function_name = "LGBM_BoosterPredictForMat"
            inputs = [data, dtype_code, n_rows, n_features, is_row_major]
        tree_sums, n_written = np.empty((n_rows, self._n_outputs)), c_int64()
        outputs = byref(n_written), tree_sums.ctypes
        self._call_function(
            function_name, self._handle, *inputs, *_PREDICT_OPTIONS, b"num_threads=1", *outputs
        )
        return tree_sums

    def _call_function(self, function_name: str, *arguments: object) -> None:
        if getattr(self._library, function_name)(*arguments) != 0:
            message = self._library.LGBM_GetLastError().decode(errors="replace").strip()
            raise ModelFileError(
                f"The model's LightGBM member is invalid. {function_name} failed: {message}\n"
                "Restore the model file, or fit the model again."
            )


def load_native_booster(model: bytes) -> NativeBooster | None:
    """Load `model`, or return None if the shared library is outside the `lightgbm` package."""
    library = _load_library()
    return None if library is None else NativeBooster(library, model)


@cache
def _load_library() -> ctypes.CDLL | None:
    spec = find_spec("lightgbm")
    paths = (
        sorted(Path(spec.origin).parent.glob("*/lib_lightgbm.*")) if spec and spec.origin else []
    )
    for path in paths:
        if path.suffix in (".so", ".dylib", ".dll"):
            library = ctypes.CDLL(str(path))
            library.LGBM_GetLastError.restype = ctypes.c_char_p
            return library
    return None
