"""Users' frames and columns, as pandas has them."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from jaxsparse.estimators.preparation import check_cells

NUMERIC_KINDS = "biuf"


def as_pandas(X: Any) -> Any:
    """A frame or series of polars, pyarrow and the like as one of pandas. All else stays as it is."""
    if isinstance(X, np.ndarray | pd.DataFrame | pd.Series):
        return X
    found = nw.from_native(X, allow_series=True, pass_through=True)
    found = found.collect() if isinstance(found, nw.LazyFrame) else found
    return found.to_pandas() if isinstance(found, nw.DataFrame | nw.Series) else X


def framed(X: Any, columns: Any = None) -> pd.DataFrame:
    """An array or a sparse matrix as a frame."""
    if sparse.issparse(X):
        check_cells(X)
    cells = X.toarray() if sparse.issparse(X) else np.asarray(X)
    if cells.ndim != 2 or (columns is not None and cells.shape[1] != len(columns)):
        wanted = "inputs" if columns is None else len(columns)
        raise ValueError(f"X has the shape {cells.shape}, not (rows, {wanted})")
    return pd.DataFrame(cells, columns=columns).infer_objects()


def unique_names(frame: pd.DataFrame) -> list[str]:
    names = [str(name) for name in frame.columns.tolist()]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"more than one column is named {repeated[0]!r}")
    return names


def in_columns(frame: pd.DataFrame, names: Sequence[str]) -> pd.DataFrame:
    """These columns, whose names are compared as texts."""
    place = {name: position for position, name in enumerate(unique_names(frame))}
    if absent := [name for name in names if name not in place]:
        raise ValueError(f"the table lacks columns that the model needs: {str(absent[:10])[1:-1]}")
    return frame.iloc[:, [place[name] for name in names]]


def numbers_of(frame: pd.DataFrame) -> NDArray[np.float64]:
    """The cells, with NaN for a missing one. A word or a date is an error."""
    for position, dtype in enumerate(frame.dtypes):
        if dtype.kind not in NUMERIC_KINDS:
            _refuse_times(frame.iloc[:, position])
            _refuse_words(frame.iloc[:, position])
    numbers: NDArray[np.float64] = frame.to_numpy(np.float64, na_value=np.nan)
    return numbers


def texts_of(cells: pd.Series) -> tuple[NDArray[np.intp], list[str]]:
    """Each cell's place among the distinct ones, or −1 if it is missing; and those as texts."""
    _refuse_times(cells)
    codes, found = pd.factorize(cells)
    # pandas turns a column of whole numbers into floats when one cell is missing.
    return codes, [str(int(one) if isinstance(one, float) and one.is_integer() else one) for one in found]


def spells_numbers(cells: pd.Series) -> bool:
    """Whether an untyped column holds numbers alone. A stray word among numbers is an error."""
    if cells.dtype == "category" or not pd.to_numeric(cells.dropna(), errors="coerce").notna().mean() > 0.5:
        return False
    _refuse_words(cells)
    return True


def _refuse_times(cells: pd.Series) -> None:
    if cells.dtype.kind in "mMc":
        raise ValueError(f"column {cells.name!r} holds {cells.dtype}: turn it into real numbers, or drop it")


def _refuse_words(cells: pd.Series) -> None:
    words = cells[pd.to_numeric(cells.astype(object), errors="coerce").isna() & cells.notna()]
    if len(words):
        raise ValueError(f"row {words.index[0]} of column {cells.name!r} is {words.iloc[0]!r}, not a number")
