"""The contents of arrays and tables, whatever their layout in memory. It imports no library.

Their pickles would not do: those differ with strides, blocks, chunks and what has been cached.
"""

import sys
from collections.abc import Callable
from typing import Any

from xxhash import xxh3_128_digest

from sdax_hamilton._fingerprint.contents import Contents
from sdax_hamilton._fingerprint.digests import Unreadable


def is_table(value: object) -> bool:
    """Whether it is an array or a table of one of these libraries."""
    return any(name_of(base) in TABLES for base in type(value).__mro__)


def name_of(kind: type) -> tuple[str, str]:
    """A class's package and name, which stay the same when a library moves it between modules."""
    return str(kind.__module__).partition(".")[0], kind.__name__


def _numpy_array(array: Any) -> Contents | None:
    numpy = sys.modules["numpy"]
    if isinstance(array, numpy.ndarray) and type(array) not in (numpy.ndarray, numpy.memmap):
        extras = None if isinstance(array, numpy.recarray) else getattr(array, "__dict__", None)
        if hasattr(array, "filled"):
            extras = array.mask, array.fill_value
        return Contents("numpy subclass", (type(array), numpy.asarray(array), extras))
    dtype = array.dtype
    if dtype.names:  # Field by field, because the padding between them holds anything.
        content = [array[name] for name in dtype.names]
    elif dtype.hasobject:
        content = array.ravel().tolist()
    else:
        content = [xxh3_128_digest(numpy.ascontiguousarray(array).reshape(-1).view("u1"))]
    described = str(dtype) if dtype.kind not in "biufcmMSU" else dtype.str
    return Contents(f"numpy {described} {array.shape}", content)


def _pandas_table(table: Any) -> Contents:
    if table.ndim == 1:
        labels, columns = table.name, [_pandas_values(table)]
    else:
        labels, columns = table.columns, [_pandas_values(column) for _, column in table.items()]
    extras = [getattr(table, name, None) for name in table._metadata if name != "_name"]
    flags = table.flags.allows_duplicate_labels
    return Contents(
        "pandas", (type(table), labels, table.index, table.attrs, flags, extras, columns)
    )


def _pandas_index(index: Any) -> Contents:
    kind = type(index).__name__
    if kind == "RangeIndex":
        values: object = index.start, index.stop, index.step
    elif kind == "MultiIndex":
        values = list(index.levels), list(index.codes)
    else:
        values = _pandas_values(index), getattr(index, "freqstr", None)
    return Contents(f"pandas {kind}", (list(index.names), values))


def _pandas_values(column: Any) -> Any:
    return column.values if isinstance(column.dtype, sys.modules["numpy"].dtype) else column.array


def _pandas_array(array: Any) -> Contents | None:
    dtype = array.dtype
    if dtype.name == "category":
        return Contents("pandas category", (array.categories, array.ordered, array.codes))
    if hasattr(array, "asi8"):
        values = array.asi8
    elif getattr(dtype, "storage", None) == "pyarrow":
        values = array.__arrow_array__()
    elif hasattr(dtype, "numpy_dtype") and dtype.kind in "biuf":
        values = array.isna(), array.to_numpy(dtype.numpy_dtype, na_value=dtype.type(0))
    elif getattr(dtype, "storage", None) == "python":
        values = array.to_numpy()
    else:
        return None
    return Contents(f"pandas {dtype!r}", (values,))


def _arrow_table(table: Any) -> Contents:
    fields = [(field.name, field.nullable, field.metadata) for field in table.schema]
    items = type(table), table.num_rows, table.schema.metadata, fields, table.columns
    return Contents("arrow table", items)


def _arrow_array(array: Any) -> Contents:
    arrow = sys.modules["pyarrow"]
    kind, types = array.type, arrow.types
    described = f"arrow {type(array).__name__} {kind} {len(array)}"
    if isinstance(array, arrow.ChunkedArray):
        array = array.chunk(0) if array.num_chunks == 1 else array.combine_chunks()
    if isinstance(array, arrow.ExtensionArray):
        return Contents(described, (kind, array.storage))
    if types.is_dictionary(kind):
        return Contents(described, (array.indices, array.dictionary))
    if str(kind) in ("string_view", "binary_view"):
        return Contents(described, (array.cast(arrow.large_binary()),))
    nulls = None
    if array.null_count:  # What lies under a null is arbitrary.
        nulls, array = array.is_null(), array.drop_null()
    if not len(array):
        values: object = None
    elif types.is_boolean(kind):
        values = array.cast(arrow.uint8())
    elif types.is_primitive(kind) or types.is_decimal(kind):
        width = kind.bit_width // 8
        values = xxh3_128_digest(array.buffers()[1].slice(array.offset * width, len(array) * width))
    elif str(kind) in ("string", "binary", "large_string", "large_binary"):
        values = _arrow_strings(array)
    elif types.is_struct(kind):
        values = array.flatten()
    elif types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind):
        values = array.value_lengths(), array.flatten()
    else:
        values = array.to_pylist()
    return Contents(described, (nulls, values))


def _arrow_strings(array: Any) -> tuple[bytes, bytes]:
    _, offsets, text = array.buffers()
    width = 8 if str(array.type).startswith("large") else 4
    bounds = sys.modules["numpy"].frombuffer(
        offsets, f"i{width}", len(array) + 1, array.offset * width
    )
    used = memoryview(text or b"")[bounds[0] : bounds[-1]]
    return xxh3_128_digest(bounds - bounds[0] if bounds[0] else bounds), xxh3_128_digest(used)


def _polars_frame(frame: Any) -> Contents:
    return Contents(f"polars {frame.shape}", frame.get_columns())


def _polars_series(series: Any) -> Contents:
    polars, dtype = sys.modules["polars"], series.dtype
    described = f"polars {series.name!r} {dtype} {len(series)}"
    nulls = None
    if series.null_count():
        nulls, series = series.is_null().to_numpy(), series.drop_nulls()
    if not len(series):
        values: object = None
    elif dtype in (polars.String, polars.Categorical, polars.Enum):
        text = series.cast(polars.String).str
        values = text.len_bytes().to_numpy(), text.join("").item()
    elif dtype == polars.Struct:
        values = series.struct.unnest()
    elif dtype == polars.List:
        lengths = series.list.len()
        values = lengths.to_numpy(), series.filter(lengths > 0).explode()
    elif dtype == polars.Array:
        values = series.explode()
    elif dtype.is_temporal() or str(dtype).endswith(("8", "16", "32", "64", "Boolean")):
        values = series.to_list() if "128" in str(dtype) else series.to_physical().to_numpy()
    else:
        values = series.to_list()
    return Contents(described, (nulls, values))


def _lazy_table(table: Any) -> Contents:
    raise Unreadable(f"a {type(table).__name__} is a query, whose data has not been read yet")


TABLES: dict[tuple[str, str], Callable[[Any], Contents | None]] = {
    ("numpy", "ndarray"): _numpy_array,
    ("pandas", "NDFrame"): _pandas_table,
    ("pandas", "Index"): _pandas_index,
    ("pandas", "ExtensionArray"): _pandas_array,
    ("pyarrow", "Table"): _arrow_table,
    ("pyarrow", "RecordBatch"): _arrow_table,
    ("pyarrow", "Array"): _arrow_array,
    ("pyarrow", "ChunkedArray"): _arrow_array,
    ("pyarrow", "Dataset"): _lazy_table,
    ("polars", "DataFrame"): _polars_frame,
    ("polars", "Series"): _polars_series,
    ("polars", "LazyFrame"): _lazy_table,
    ("dask", "DaskMethodsMixin"): _lazy_table,
}
"""By the package and the name of a base class. `None` from one means: read it as any object."""
