"""The static table of tags, and the field defaults that older files rely on."""

import re
from pathlib import Path

import foretaste
from foretaste.serialization.registry import TAGS_BY_MODULE, load_class


def test_tags_by_module_matches_decorators():
    root, expected = Path(foretaste.__file__).parent, {}
    for path in root.rglob("*.py"):
        if tags := re.findall(r'@serializable\(\s*"(\w+)"', path.read_text(encoding="utf-8")):
            expected[".".join(path.relative_to(root).with_suffix("").parts)] = sorted(tags)
    assert expected == TAGS_BY_MODULE


def test_each_tag_loads_from_one_module():
    for module, tags in TAGS_BY_MODULE.items():
        assert {load_class(tag).__module__ for tag in tags} == {f"foretaste.{module}"}


def test_column_encoder_defaults_are_released_values():
    assert "|".join(load_class("category").na_strings) == (
        r"|#div/0!|#n/a|#n/a n/a|#na|#name?|#null!|#num!|#ref!|#value!|-1.#ind|-1.#qnan|-nan"
        r"|1.#ind|1.#qnan|<na>|?|\n|n/a|na|nan|nat|none|null"
    )
    scripts = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}"
    assert load_class("text").token_pattern == rf"[{scripts}]|[\w--[{scripts}]]+|[!?\p{{So}}]"
    assert load_class("text").max_character_count == 10_000
