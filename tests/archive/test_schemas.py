"""The published JSON Schemas take every file that pubtx takes, and refuse a misspelled key."""

import json
import tomllib
from functools import cache

import pytest
from conftest import PROJECT
from jsonschema import Draft202012Validator

FILES = {
    "profile": [
        "adapters/*/profiles/*.toml",
        "tests/fixtures/released/profile.toml",
        "docs/examples/profiles/*.toml",
    ],
    "config": ["deploy/pubtx.toml", "tests/fixtures/released/config.toml"],
}


@cache
def validator(kind):
    schema = json.loads((PROJECT / f"docs/schemas/{kind}.json").read_text())
    Draft202012Validator.check_schema(schema)
    return Draft202012Validator(schema)


def errors(kind, text):
    # An editor shows a TOML date to a schema as text.
    document = json.loads(json.dumps(tomllib.loads(text), default=str))
    return [error.message for error in validator(kind).iter_errors(document)]


def publications():
    blocks = (PROJECT / "docs/publications.md").read_text().split("```toml\n")[1:]
    return [text for block in blocks if (text := block.partition("```")[0]).startswith("name =")]


@pytest.mark.parametrize("kind", ["profile", "config", "apply"])
def test_schema(kind):
    paths = [path for pattern in FILES.get(kind, []) for path in PROJECT.glob(pattern)]
    texts = [path.read_text() for path in paths] or publications()
    assert texts
    for text in texts:
        assert errors(kind, text) == []
        assert errors(kind, "tiemout = 1\n" + text)
