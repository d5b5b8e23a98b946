"""Parquet files and Hugging Face data sets. Media that they hold stays on disk until it is needed."""

import mmap
from collections.abc import Sequence
from functools import partial
from itertools import count, islice
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

import pyarrow as pa
from pyarrow import compute, parquet

from modbias.data.formats.json_files import parse
from modbias.data.items import Embedded
from modbias.data.table import RawRows, RawTable, check_row_count, column_name
from modbias.utils.errors import InputError, first_line
from modbias.utils.redaction import short_name

BATCH = 256
READ_BUFFER = 2**20
LISTS = (pa.ListArray, pa.LargeListArray, pa.FixedSizeListArray)


def files_table(shards: Sequence[Path]) -> RawTable:
    """Read Parquet or Arrow files that together make one table."""
    tables = []
    for shard in shards:
        try:
            tables.append(_mapped(shard))
        except (pa.ArrowException, OSError) as error:
            raise InputError(f"{shard} cannot be read: {first_line(error)}. Download or write it again.") from None
        if tables[-1].schema != tables[0].schema:
            raise InputError(f"{shard} has other columns than {shards[0]}. Keep the shards of one data set together.")
    return _table(shards[0], pa.concat_tables(tables), tables[0].schema)


def datasets_table(dataset: Any) -> RawTable:
    if not hasattr(dataset, "num_rows"):
        raise InputError("A streaming data set cannot be paired. Pass Dataset.from_list(list(dataset.take(1000))).")
    path = Path(dataset.info.dataset_name or "dataset")
    check_row_count(path, dataset.num_rows)
    return _table(path, dataset.with_format("arrow")[:], dataset.features.arrow_schema)


def _mapped(path: Path) -> pa.Table:
    if path.suffix.lower() == ".arrow":
        return pa.ipc.open_stream(pa.memory_map(str(path))).read_all()
    # Parquet gives no quick way to one row, so it is unpacked into a file that vanishes with the process.
    with parquet.ParquetFile(path, buffer_size=READ_BUFFER, pre_buffer=False) as source, TemporaryFile() as unpacked:
        check_row_count(path, source.metadata.num_rows)
        with pa.ipc.new_stream(unpacked, source.schema_arrow) as writer:
            for batch in source.iter_batches(BATCH):
                writer.write_batch(batch)
        unpacked.flush()
        return pa.ipc.open_stream(pa.py_buffer(mmap.mmap(unpacked.fileno(), 0, access=mmap.ACCESS_READ))).read_all()


def _table(path: Path, table: pa.Table, schema: pa.Schema) -> RawTable:
    try:
        metadata = parse((schema.metadata or {}).get(b"huggingface", b"{}").decode())
        features = metadata.get("info", {}).get("features", {})
    except (ValueError, RecursionError, AttributeError):
        raise InputError(f"{path} has a damaged description of its columns. Download or write it again.") from None
    classes = {name: kind["names"] for name, kind in features.items() if isinstance(kind, dict) and "names" in kind}
    header = [column_name(name) for name in table.column_names]
    if len(set(header)) < len(header):
        raise InputError(f"{path} has two columns whose names differ only in case or spacing. Remove one.")

    def rows() -> RawRows:
        numbers = count(1)
        for batch in table.to_batches(BATCH):
            columns = [_cells(batch[name], classes.get(name)) for name in table.column_names]
            for cells in zip(*columns, strict=True):
                yield f"row {next(numbers)}", dict(zip(header, cells, strict=True))

    return RawTable(path, rows)


def _cells(column: pa.Array, class_names: list[str] | None) -> list[Any]:
    if class_names:
        return [class_names[n] if n in range(len(class_names)) else None for n in column.fill_null(-1).to_pylist()]
    if isinstance(column, LISTS) and _is_media(column.type.value_type):
        files = iter(_cells(column.flatten(), None))
        return [list(islice(files, length or 0)) for length in compute.list_value_length(column).to_pylist()]
    if _is_media(column.type):
        if not pa.types.is_struct(column.type):
            return _media(column, [None] * len(column))
        fields = dict(zip(column.type.names, column.flatten(), strict=True))
        return _media(fields["bytes"], fields["path"].to_pylist())
    return list((column.cast(pa.string()) if pa.types.is_temporal(column.type) else column).to_pylist())


def _is_media(kind: pa.DataType) -> bool:
    if pa.types.is_struct(kind):
        return set(kind.names) == {"bytes", "path"}
    return bool(pa.types.is_binary(kind) or pa.types.is_large_binary(kind))


def _media(data: pa.Array, paths: list[Any]) -> list[Any]:
    def read(index: int) -> bytes:
        return bytes(data[index].as_py())

    return [
        Embedded(short_name(path or "its media"), partial(read, index)) if present else path
        for index, (present, path) in enumerate(zip(data.is_valid().to_pylist(), paths, strict=True))
    ]
