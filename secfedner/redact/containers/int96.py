"""The INT96 times of Spark, Hive and Impala, which have more range or digits than any of Arrow's.

pyarrow reads them as nanoseconds by default, in which 9999-12-31 overflows without an error.
"""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from secfedner.redact.containers.arrow_types import fields_in, with_leaves

_BATCH_ROWS = 10_000
_MOST_MICROSECONDS = (2**63 - 1) // 1000 - 1  # that nanoseconds can hold


class Int96Times:
    """How a file's INT96 times are read and written. `opened` opens it to read them in a unit."""

    def __init__(self, opened: Callable[[str], pq.ParquetFile]) -> None:
        self._opened = opened
        pairs = zip(opened("us").schema_arrow, opened("ms").schema_arrow, strict=True)
        # For each column, which of the times in it are INT96. Only those change with the unit.
        self._which = [
            [one != other for one, other in zip(_times_in(a), _times_in(b), strict=True)]
            for a, b in pairs
        ]

    def unit_for(self, places: Sequence[int]) -> tuple[str, int]:
        """The unit that holds these columns' times, and how many lose digits if none does."""
        coarse, fine = self._opened("us"), self._opened("ns")
        names = [coarse.schema_arrow.names[at] for at in places if any(self._which[at])]
        if not names:
            return "us", 0
        finer, fits = 0, True
        for micro, nano in zip(_times(coarse, names), _times(fine, names), strict=True):
            if micro.type != nano.type:
                micros, nanos = (each.cast(pa.int64()).to_numpy() for each in (micro, nano))
                fits = fits and bool(np.all(np.abs(micros) <= _MOST_MICROSECONDS))
                # Where nanoseconds overflow, this product overflows in the same way.
                finer += int(np.count_nonzero(micros * 1000 != nanos))
        return ("ns", 0) if finer and fits else ("us", finer)

    def are_all_times(self, places: Sequence[int]) -> bool:
        """pyarrow writes either all of a file's times as INT96, or none."""
        return {is_int96 for at in places for is_int96 in self._which[at]} == {True}

    def as_instants(self, field: pa.Field, at: int) -> pa.Field:
        """The column with its INT96 times in UTC, which is how Spark reads them."""
        if not any(self._which[at]):
            return field
        which = iter(self._which[at])

        def change(leaf: pa.DataType) -> pa.DataType:
            is_int96 = pa.types.is_timestamp(leaf) and next(which)
            return pa.timestamp(leaf.unit, "UTC") if is_int96 else leaf

        return field.with_type(with_leaves(field.type, change))


def _times_in(field: pa.Field) -> list[pa.DataType]:
    return [each.type for each in fields_in(field) if pa.types.is_timestamp(each.type)]


def _times(file: pq.ParquetFile, names: list[str]) -> Iterator[pa.Array]:
    for batch in file.iter_batches(_BATCH_ROWS, columns=names, use_threads=False):
        waiting = list(batch.columns)
        while waiting:
            array = waiting.pop()
            if isinstance(array, pa.ExtensionArray):
                waiting.append(array.storage)
            elif pa.types.is_timestamp(array.type):
                yield array.drop_null()
            elif pa.types.is_struct(array.type):
                waiting += array.flatten()
            elif pa.types.is_nested(array.type):
                waiting.append(array.values)
