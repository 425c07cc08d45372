"""String normalization for matching categories, class labels and column names."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from decimal import Decimal

# These are missing values in any column, after `normalize_text`.
NA_STRINGS = frozenset(
    {"", "n/a", "na", "<na>", "nan", "null", "?"}
    | {"#n/a", "#div/0!", "#name?", "#null!", "#num!", "#ref!", "#value!"}
)
# Other readers, such as pandas', take these as missing. They may also be real categories.
WEAK_NA_STRINGS = frozenset(
    {"none", "nat", "\\n", "-nan", "#na", "#n/a n/a", "1.#ind", "-1.#ind", "1.#qnan", "-1.#qnan"}
)
# Among numbers and dates, both sets and a run of dashes are missing values.
NA_PATTERN = "^(-+|{})$".format(
    "|".join(re.sub(r"([.?\\])", r"\\\1", text) for text in sorted(NA_STRINGS | WEAK_NA_STRINGS))
)
BOOLEAN_STRINGS = {
    **dict.fromkeys(("true", "t", "yes", "y", "on"), 1),
    **dict.fromkeys(("false", "f", "no", "n", "off"), 0),
}
_INTEGRAL_FLOAT_PATTERN = re.compile(r"(-?\d+)\.0+")
_NUMBER_PATTERN = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)(e[-+]?[0-9]{1,3})?", re.IGNORECASE)
_MIDNIGHT_PATTERN = re.compile(r"(?<=\d)[ t]00:00:00(\.0+)?$", re.IGNORECASE)
_MAX_CASE_SENSITIVE_LENGTH, _MIN_CASE_VARIANT_FRACTION = 2, 0.1


def to_canonical_string(value: object) -> str:
    """Return the canonical string of `value`, independent of its type and file format.

    >>> [to_canonical_string(value) for value in (7, 7.0, "7.0", "007", True, " north ")]
    ['7', '7', '7', '007', 'true', 'north']
    """
    text = str(value).strip()
    if not text.isascii():
        return unicodedata.normalize("NFC", text).replace("\N{NO-BREAK SPACE}", " ")
    if ".0" in text and (match := _INTEGRAL_FLOAT_PATTERN.fullmatch(text)):
        return match[1]
    return text.lower() if text in {"True", "TRUE", "False", "FALSE"} else text


def normalize_text(text: str) -> str:
    """Remove letter case, extra spaces, a final period and a spreadsheet's leading apostrophe.

    >>> normalize_text("New  York."), normalize_text("'=A1"), normalize_text("...")
    ('new york', '=a1', '...')
    """
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text)
    text = " ".join(text.casefold().split())
    return text.lstrip("'").rstrip(".\0") or text


def compute_category_keys(
    values: Iterable[object], counts: Iterable[int]
) -> tuple[list[str], bool]:
    """Return the key of each distinct value ("" if missing), and whether keys are case-sensitive.

    >>> compute_category_keys(["North", "north ", "n/a"], [9, 1, 1])
    (['north', 'north', ''], False)
    >>> compute_category_keys(["Aa", "AA", "aa"], [4, 3, 3])
    (['Aa', 'AA', 'aa'], True)
    """
    strings = [*map(to_canonical_string, values)]
    normalized = [*map(normalize_text, strings)]
    distinct_keys = set(normalized)
    is_case_sensitive = len(distinct_keys) < len(normalized) and _is_case_sensitive(
        strings, normalized, counts
    )
    keys = strings if is_case_sensitive else normalized
    na_strings = distinct_keys & NA_STRINGS
    if "na" in na_strings and _is_na_an_abbreviation(strings):
        na_strings.remove("na")
    if na_strings:
        keys = [
            "" if text in na_strings else key for key, text in zip(keys, normalized, strict=True)
        ]
    return keys, is_case_sensitive


def _is_case_sensitive(
    strings: Sequence[str], normalized: Sequence[str], counts: Iterable[int]
) -> bool:
    """Return whether some short code is frequent in two letter cases, as genotypes are."""
    variants: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for string, key, count in zip(strings, normalized, counts, strict=True):
        is_code = len(string) == len(key) <= _MAX_CASE_SENSITIVE_LENGTH
        if is_code and key not in ("y", "n", "no", "ok", "na"):
            variants[key][string] += count
    return any(
        len(counter) > 1
        and counter.most_common(2)[1][1] > _MIN_CASE_VARIANT_FRACTION * counter.total()
        for counter in variants.values()
    )


def _is_na_an_abbreviation(strings: Sequence[str]) -> bool:
    """Among abbreviations such as EU or APAC, NA is North America or Namibia."""
    non_na_strings = [string for string in strings if normalize_text(string) not in NA_STRINGS]
    abbreviation_count = sum(
        2 <= len(string) <= 5 and string.isupper() and string.lower() not in BOOLEAN_STRINGS
        for string in non_na_strings
    )
    return "NA" in strings and abbreviation_count >= max(len(non_na_strings) / 2, 1)


def is_boolean(labels: Sequence[str]) -> bool:
    """Return whether some label means true and another false. F beside M does not."""
    boolean_by_string = BOOLEAN_STRINGS | {"0": 0, "1": 1}
    return len(labels) <= 5 and {0, 1} <= {boolean_by_string.get(label.lower()) for label in labels}


class LabelMatcher:
    """Finds the labels that a value denotes when it has another type or format.

    >>> LabelMatcher(["01234", "1.1", "1.10"]).find_indices("1234")
    [0]
    >>> LabelMatcher(["01234", "1.1", "1.10"]).find_indices("1.1")
    [1, 2]
    >>> LabelMatcher(["no", "yes"]).find_indices("true")
    [1]
    """

    def __init__(self, labels: Sequence[str]) -> None:
        self._is_boolean = is_boolean(labels)
        self._indices: defaultdict[Hashable, list[int]] = defaultdict(list)
        for index, label in enumerate(labels):
            self._indices[self._get_key(label)].append(index)

    def find_indices(self, string: str) -> list[int]:
        return self._indices.get(self._get_key(string), [])

    def _get_key(self, string: str) -> Hashable:
        if _NUMBER_PATTERN.fullmatch(string):
            return Decimal(string)
        if self._is_boolean and (number := BOOLEAN_STRINGS.get(string.lower())) is not None:
            return Decimal(number)
        return _MIDNIGHT_PATTERN.sub("", string)


def locate_columns(requested: Iterable[str], names: Sequence[str]) -> dict[str, int]:
    """Return the index in `names` of each `requested` name: exact or unique normalized match.

    >>> locate_columns(["a", "b", "c"], ["B ", "A", "a"])
    {'a': 2, 'b': 0}
    """
    index_by_name = {name: index for index, name in enumerate(names)}
    requested = dict.fromkeys(requested)
    indices = {name: index_by_name[name] for name in requested if name in index_by_name}
    if len(indices) < len(requested):
        unmatched_indices: defaultdict[str, list[int]] = defaultdict(list)
        for name in index_by_name.keys() - indices.keys():
            unmatched_indices[normalize_text(name)].append(index_by_name[name])
        missing_keys = {name: normalize_text(name) for name in requested if name not in indices}
        request_counts = Counter(missing_keys.values())
        for name, key in missing_keys.items():
            if len(unmatched_indices[key]) == request_counts[key] == 1:
                indices[name] = unmatched_indices[key][0]
    return indices
