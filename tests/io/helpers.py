"""Helpers that read a whole table for the I/O tests."""

from foretaste.io.concatenation import concatenate_batches
from foretaste.io.files import read_batches
from foretaste.io.read_options import ReadOptions


def read_table(path, expected_names=("y",), is_labeled=False, skipped_rows=None, **options):
    batches = read_batches(path, ReadOptions(expected_names, **options), is_labeled, skipped_rows)
    return concatenate_batches([*batches])


def read_content(path, content, **options):
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_table(path, **options)
