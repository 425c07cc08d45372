"""CSV dialects, and their translation to RFC 4180, the only one that Polars parses safely.

Polars toggles its quoting state at every quote, so an unmatched one merges rows. Here a field
is quoted only if its marks enclose all of it, and any other mark is a literal character.
"""

import csv
import re
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from foretaste.columns.labels import locate_columns

SAMPLE_LENGTH = 8_000
_DELIMITERS = "\t;,|"


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    quote: str = ""  # empty if the sample had none; `"` can start a field in any dialect
    has_escapes: bool = False  # the sample had backslash escapes
    is_aligned: bool = False  # a run of spaces is one delimiter
    row_delimiter_count: int = 1

    @classmethod
    def detect(cls, text: str, delimiter: str | None, expected_names: Collection[str]) -> Dialect:
        from clevercsv import Detector

        sample = text[: text.rfind("\n", 0, SAMPLE_LENGTH) + 1 or SAMPLE_LENGTH].lstrip("\n")
        lines = [line for line in sample.split("\n") if line] or [""]
        candidates = delimiter or _DELIMITERS + " " * _may_be_space_delimited(
            lines[0], expected_names
        )
        detected_dialect = Detector().detect(sample, delimiters=list(candidates))
        if detected_dialect is None:
            return cls(delimiter or ",")
        delimiter = delimiter or detected_dialect.delimiter or ","
        return cls(
            delimiter,
            detected_dialect.quotechar if detected_dialect.quotechar in ('"', "'") else "",
            detected_dialect.escapechar == "\\",
            delimiter == " " and _is_aligned(lines),
            max(lines[-1].count(delimiter), 1),
        )

    def normalize(self, text: str, is_last: bool) -> tuple[bytes, str]:
        r"""Return the complete records of `text` as RFC 4180, and the unfinished one as it was.

        >>> Dialect(",").normalize('12" pizza, "a, b"\n"32\\" TV",1\n2,"two\n', is_last=False)
        (b'"12"" pizza","a, b"\n"32"" TV",1\n', '2,"two\n')
        """
        has_special = any(character in text for character in self._special_characters)
        if not has_special and _is_rfc_4180(data := text.encode(), self.delimiter):
            return data, ""
        fields = re.compile(f"({self._build_field_pattern(True)}){self._separator}", re.DOTALL)
        records = []
        for match in self._compile_record_pattern(is_last).finditer(text):
            if match.lastgroup == "standard":
                records.append(match[0])
            elif match.lastgroup == "complete":
                line = match[0].strip(" \n") if self.is_aligned else match[0][:-1]
                values = fields.findall(line + self.delimiter)
                records.append(self.delimiter.join(map(self._normalize_field, values)) + "\n")
            else:
                return "".join(records).encode(), match[0]
        return "".join(records).encode(), ""

    @property
    def _separator(self) -> str:
        return " +" if self.is_aligned else re.escape(self.delimiter)

    @property
    def _special_characters(self) -> str:
        """The characters whose meaning in this dialect differs from RFC 4180."""
        is_plain_tsv = self.delimiter == "\t" and not self.quote
        return (
            "'" * (self.quote == "'")
            + "\\" * self.has_escapes
            + " " * self.is_aligned
            + '"' * is_plain_tsv
        )

    def _build_field_pattern(self, is_last: bool) -> str:
        delimiter = re.escape(self.delimiter)
        padding = "" if self.delimiter == " " else " *+"
        # Most TSV writers never quote, so two unpaired marks must not enclose a whole row.
        lookahead = ""
        if '"' in self._special_characters:
            lookahead = rf'(?!(?=[^"]*\n)(?:[^"\t]*+\t){{{self.row_delimiter_count}}})'
        alternatives = []
        for mark in dict.fromkeys(self.quote + '"'):
            closing_pattern = rf"{mark}{padding}(?=[{delimiter}\n])" + ("" if is_last else r"|\Z")
            for body in (rf"(?:[^{mark}\\]++|\\.)*+", rf"(?:[^{mark}]++|{mark}{mark})*+"):
                alternatives.append(f"{padding}{mark}{lookahead}{body}(?:{closing_pattern})")
        escape = r"\\[^\n]|" if self.has_escapes and not self.quote else ""
        return rf"(?>{'|'.join(alternatives)}|(?:{escape}[^{delimiter}\n])*+)"

    def _compile_record_pattern(self, is_last: bool) -> re.Pattern[str]:
        """Valid RFC 4180 takes precedence, so that a field may end in a literal backslash."""
        delimiter, special_chars = re.escape(self.delimiter), re.escape(self._special_characters)
        opening_pattern = rf'(?<![^{delimiter}\n])"' if '"' not in special_chars else "(?!)"
        opening_pattern += rf'(?:[^"{special_chars}]++|"")*+'
        prefix = rf'(?:[^"\n{special_chars}]++|{opening_pattern}"(?=[{delimiter}\n]))*+'
        incomplete_pattern = "" if is_last else rf"|{prefix}{opening_pattern}\Z"
        field = self._build_field_pattern(is_last)
        record = rf"{' *+' * self.is_aligned}{field}(?:{self._separator}{field})*+"
        return re.compile(
            rf"(?P<standard>(?:{prefix}\n)++){incomplete_pattern}|(?P<complete>{record}\n)|{record}\Z",
            re.DOTALL,
        )

    def _normalize_field(self, field: str) -> str:
        value = self._unquote_field(field)
        if '"' in value or "\n" in value or self.delimiter in value or (field and not value):
            return '"' + value.replace('"', '""') + '"'
        return value

    def _unquote_field(self, field: str) -> str:
        stripped = field.strip(" ")
        mark, body = stripped[:1], stripped[1:-1]
        if len(stripped) > 1 and mark in self.quote + '"' and stripped[-1] == mark:
            if (self.has_escapes or f"\\{mark}" in body) and mark not in re.sub(r"\\.", "", body):
                return re.sub(rf"\\([\\{mark}])", r"\1", body)
            if mark not in body.replace(2 * mark, ""):
                return body.replace(2 * mark, mark)
        if self.has_escapes and not self.quote:
            return re.sub(rf'\\([\\"{re.escape(self.delimiter)}])', r"\1", field)
        return field


def _may_be_space_delimited(first_line: str, expected_names: Collection[str]) -> bool:
    """Accept a space as the delimiter only if `first_line` has no other and is not one name."""
    is_single_name = bool(locate_columns(expected_names, [first_line.strip('" ')]))
    unquoted = re.sub(r'"[^"]*"', "x", first_line).strip()
    return " " in unquoted and set(unquoted).isdisjoint(_DELIMITERS) and not is_single_name


def _is_aligned(lines: list[str]) -> bool:
    """Whether a run of spaces is one delimiter. If not, two spaces enclose a missing value."""
    widths = {len(row) for row in csv.reader(lines, delimiter=" ")}
    return "  " in lines[0] or len(widths) > 1


def _is_rfc_4180(data: bytes, delimiter: str) -> bool:
    """Whether the quotation marks in `data` alternately open and close fields, or are doubled."""
    if b'"' not in data:
        return True
    codes = np.frombuffer(data, dtype=np.uint8)
    marks = np.flatnonzero(codes == ord('"'))
    is_boundary = np.isin(np.arange(256), list(f'"\n{delimiter}'.encode()))
    # Index -1 is the final line feed, which substitutes for the start of the data.
    previous_codes, next_codes = codes[marks[::2] - 1], codes[marks[1::2] + 1]
    return bool(
        len(marks) % 2 == 0 and is_boundary[previous_codes].all() and is_boundary[next_codes].all()
    )
