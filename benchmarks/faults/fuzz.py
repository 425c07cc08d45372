"""Check that corrupted files and malformed columns raise no exception except `ForetasteError`.

Usage: python -m benchmarks.faults.fuzz
"""

import argparse
import gzip
import io
import random
import tempfile
import time
import traceback
import warnings
import zipfile
from collections import Counter
from pathlib import Path

import pandas as pd
import polars as pl

from foretaste import AutoClassifier, ForetasteError, load
from foretaste.cli.demo_data import generate_customers
from foretaste.columns.dataframes import as_frame
from foretaste.columns.type_inference import COLUMN_KINDS
from foretaste.data.schema_fitting import fit_schema
from foretaste.data.task_inference import convert_target
from foretaste.io.files import read_labeled_table
from foretaste.io.readers import ReadOptions

TOKENS = [
    *"0123456789.,;:/-+%$€()' \t\n\"\0eE²٣１日é",  # noqa: RUF001
    *("2024", "12", "31", "45000", "1e400", "9" * 30, "Jan", "kg", " pm", "n/a", "inf", "true"),
    *("T10:00", "Z", "+01:00", "Total", "a few words", "0000", "9999", "\N{MINUS SIGN}"),
]
VALUE_TEMPLATES = (
    *("{}", "{} {}", "{}/{}/{}", "2024-{}-{}"),
    *("{}.{}.2024", "{},{}", "{}:{}", "1{}{}{}"),
)


def corrupt_bytes(content: bytes, rng: random.Random) -> bytes:
    """Return `content` with 1 to 3 random insertions, replacements or deletions."""
    buffer = bytearray(content)
    for _ in range(rng.randint(1, 3)):
        # Biased toward both ends, where file formats store their headers and footers.
        relative_offset = rng.choice([rng.random(), rng.random() ** 8, 1 - rng.random() ** 8])
        offset = int(len(buffer) * relative_offset)
        replacement = rng.choice([rng.randbytes(rng.randint(0, 4)), rng.choice(TOKENS).encode()])
        n_replaced = rng.choice([0, len(replacement), rng.randint(1, 200)])
        buffer[offset : offset + n_replaced] = replacement
    return bytes(buffer)


def corrupt_zip_member(content: bytes, rng: random.Random) -> bytes:
    """Return a valid copy of the ZIP archive `content` with one corrupted member."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as source, zipfile.ZipFile(buffer, "w") as output:
        corrupted_name = rng.choice(source.namelist())
        for name in source.namelist():
            member = source.read(name)
            output.writestr(name, corrupt_bytes(member, rng) if name == corrupted_name else member)
    return buffer.getvalue()


def generate_column(rng: random.Random) -> pl.DataFrame | pd.DataFrame:
    """Return a frame with one column `x` of random strings that resemble numbers or dates."""
    template, tokens = rng.choice(VALUE_TEMPLATES), rng.sample(TOKENS, rng.randint(1, 8))
    values = [template.format(*rng.choices(tokens, k=3)) for _ in range(rng.choice([1, 3, 40]))]
    frame_class = rng.choice([pl.DataFrame, pd.DataFrame])
    return frame_class({"x": [*values, *rng.choice([(), (None,), values])]})


def serialize_table(table: pl.DataFrame) -> dict[str, bytes]:
    """Return the file content of `table` in each supported format, by file name."""
    csv_content = table.write_csv().encode()
    parquet_buffer, xlsx_buffer, zip_buffer = io.BytesIO(), io.BytesIO(), io.BytesIO()
    table.to_pandas().sample(frac=1, random_state=0).to_parquet(parquet_buffer, compression=None)
    table.write_excel(xlsx_buffer)
    with zipfile.ZipFile(zip_buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("data/1.csv", csv_content)
        archive.writestr("data/2.parquet", parquet_buffer.getvalue())
    return {
        "table.csv": csv_content,
        "table.tsv": table.write_csv(separator="\t").encode(),
        "table.txt": table.write_csv(separator=" ", quote_style="always").encode(),
        "table.csv.gz": gzip.compress(csv_content),
        "table.jsonl": table.write_ndjson().encode(),
        "table.json": table.to_pandas().to_json(date_format="iso").encode(),
        "table.parquet": parquet_buffer.getvalue(),
        "table.xlsx": xlsx_buffer.getvalue(),
        "table.zip": zip_buffer.getvalue(),
    }


class Fuzzer:
    """Fuzz targets. Each call passes one random input to foretaste, using files in `directory`."""

    def __init__(self, directory: Path, rng: random.Random) -> None:
        self._directory = directory
        self._rng = rng
        self._table = generate_customers(60)
        self._table_contents = serialize_table(self._table)
        self._model_path = directory / "model"
        model = AutoClassifier(max_trials=3, n_jobs=1)
        model.fit(self._table.drop("churned"), self._table["churned"])
        model.save(self._model_path)
        self._model_content = self._model_path.read_bytes()

    def fuzz_model_file(self) -> None:
        corrupt_file = self._rng.choice([corrupt_bytes, corrupt_zip_member])
        self._model_path.write_bytes(corrupt_file(self._model_content, self._rng))
        load(self._model_path).predict(self._table)

    def fuzz_table_file(self) -> None:
        path = self._directory / self._rng.choice(list(self._table_contents))
        is_zip = path.suffix in (".zip", ".xlsx")
        corrupt_file = (
            self._rng.choice([corrupt_bytes, corrupt_zip_member]) if is_zip else corrupt_bytes
        )
        path.write_bytes(corrupt_file(self._table_contents[path.name], self._rng))
        fit_schema(as_frame(read_labeled_table(path, ReadOptions(["churned"]))), {})

    def fuzz_column(self) -> None:
        column_types = self._rng.choice([{}, {"x": self._rng.choice(list(COLUMN_KINDS))}])
        schema = fit_schema(as_frame(generate_column(self._rng)), column_types)[0]
        test_frame = as_frame(generate_column(self._rng))
        schema.encode(test_frame)
        schema.encode_texts(test_frame)
        convert_target(test_frame.get_text(0))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=600, help="duration of the fuzzing")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--files-only", action="store_true", help="fuzz only the table readers")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    rng = random.Random(args.seed)
    call_counts: Counter[str] = Counter()
    tracebacks = {}  # keyed by the source line that raised, to deduplicate them
    with tempfile.TemporaryDirectory() as directory:
        fuzzer = Fuzzer(Path(directory), rng)
        fuzz_targets = [fuzzer.fuzz_model_file, fuzzer.fuzz_table_file, fuzzer.fuzz_column]
        if args.files_only:
            fuzz_targets = [fuzzer.fuzz_table_file]
        deadline = time.monotonic() + args.seconds
        while time.monotonic() < deadline:
            fuzz_target = rng.choice(fuzz_targets)
            call_counts[fuzz_target.__name__] += 1
            try:
                fuzz_target()
            except ForetasteError:
                call_counts["rejected"] += 1
            except (Exception, pl.exceptions.PanicException) as error:
                source_line = traceback.extract_tb(error.__traceback__)[-1].line
                tracebacks[source_line] = traceback.format_exc()
    print(*tracebacks.values(), dict(call_counts), sep="\n")
    if tracebacks:
        raise SystemExit(f"{len(tracebacks)} distinct exceptions were not a ForetasteError.")


if __name__ == "__main__":
    main()
