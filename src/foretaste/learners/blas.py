"""Single-precision BLAS and LAPACK routines on lower triangles, which release the GIL.

The wrappers in `scipy.linalg` hold the GIL, so one factorization would block every other trial.
These call the same routines through SciPy's Cython API. Every matrix is in Fortran order.
"""

import ctypes
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import scipy
from scipy.linalg import cython_blas, cython_lapack

from foretaste.utils.arrays import Array

_IS_ILP64 = scipy.show_config("dicts")["Build Dependencies"]["blas"]["cython blas ilp64"]
_Integer = ctypes.c_int64 if _IS_ILP64 else ctypes.c_int32


def compute_cholesky(matrix: Array) -> Array:
    """Overwrite the lower triangle of `matrix` with its Cholesky factor, and return it."""
    status = _Integer()
    _call_routine("spotrf", b"L", len(matrix), matrix, len(matrix), ctypes.byref(status))
    if status.value:
        raise np.linalg.LinAlgError(f"leading minor {status.value} is not positive definite")
    return matrix


def invert_cholesky(factor: Array) -> Array:
    """Overwrite the lower triangle of `factor` with its inverse, and return it."""
    _call_routine("strtri", b"L", b"N", len(factor), factor, len(factor), 0)
    return factor


def solve_cholesky(factor: Array, y: Array) -> Array:
    """Return `x` such that `factor @ factor.T @ x = y`."""
    x, size = np.array(y, np.float32, order="F"), len(factor)
    _call_routine("spotrs", b"L", size, x.shape[1], factor, size, x, size, 0)
    return x


def multiply_triangular(lower: Array, matrix: Array, *, transpose: bool = False) -> Array:
    """Return `lower @ matrix`, or `lower.T @ matrix`. `matrix` may be overwritten."""
    matrix, size = np.asfortranarray(matrix, np.float32), len(lower)
    options = b"L", b"L", b"T" if transpose else b"N", b"N"
    _call_routine("strmm", *options, size, matrix.shape[1], 1.0, lower, size, matrix, size)
    return matrix


def accumulate_gram(gram: Array, features: Array) -> None:
    """Add `features @ features.T` to the lower triangle of `gram`."""
    size = len(gram)
    _call_routine(
        "ssyrk", b"L", b"N", size, features.shape[1], 1.0, features, size, 1.0, gram, size
    )


def _call_routine(name: str, *arguments: Any) -> None:
    _get_routine(name)(*map(_to_pointer, arguments))


def _to_pointer(argument: Any) -> Any:
    match argument:
        case np.ndarray():
            if argument.dtype != np.float32 or not argument.flags.f_contiguous:
                raise TypeError("a BLAS matrix must be float32 in Fortran order")
            return ctypes.c_void_p(argument.ctypes.data)
        case int():
            return ctypes.byref(_Integer(argument))
        case float():
            return ctypes.byref(ctypes.c_float(argument))
    return argument


@cache
def _get_routine(name: str) -> Callable[..., None]:
    capsule = (cython_blas.__pyx_capi__ | cython_lapack.__pyx_capi__)[name]
    get_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
        ("PyCapsule_GetName", ctypes.pythonapi)
    )
    get_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )
    return ctypes.CFUNCTYPE(None)(get_pointer(capsule, get_name(capsule)))
