"""Compares a partial value with a JSON Schema.

A validator asks the opposite of what matters here: it misses a required member, and lets an unknown one pass.
"""

import re
from dataclasses import dataclass, field
from typing import Any

Json = Any
Schema = dict[str, Any]

KINDS = {type(None): "null", bool: "boolean", int: "integer", float: "number", list: "array", dict: "object"}
SPELLINGS = {"integer": r"-?\d+", "number": r"-?\d+(\.\d+)?", "boolean": "true|false"}


class Text(str):
    """A value from a query or a form, where a number, a boolean or a list is text too."""


@dataclass
class Verdict:
    problems: list[str] = field(default_factory=list)
    typed: int = 0
    """Values whose type the schema gives."""
    free: int = 0
    """Values in a place where it takes anything."""

    def add(self, other: "Verdict") -> None:
        self.problems += other.problems
        self.typed += other.typed
        self.free += other.free


def both(left: Schema, right: Schema) -> Schema:
    return left | right | {"properties": left.get("properties", {}) | right.get("properties", {})}


def alternatives(schema: Schema) -> list[Schema]:
    """The schema as a choice between schemas that have no reference and no combinator."""
    choices = [[schema["$ref"]()]] if "$ref" in schema else []
    choices += [[part] for part in schema.get("allOf", [])]
    choices += [schema[key] for key in ("anyOf", "oneOf") if key in schema]
    found = [schema]
    for choice in choices:
        found = [both(one, other) for one in found for option in choice for other in alternatives(option)]
    return [*found, {"type": "null"}] if schema.get("nullable") else found


def compare(value: Json, schema: Schema, place: str) -> Verdict:
    options = alternatives(schema)
    verdicts = [compare_inside(value, option, place) for option in options if has_type(value, option)]
    if not verdicts:
        expected = " or ".join(sorted({kind for option in options for kind in kinds(option)})) or "absent"
        return Verdict([f"{place} is {KINDS.get(type(value), 'string')}, not {expected}"])
    return min(verdicts, key=lambda verdict: (len(verdict.problems), verdict.free))


def kinds(schema: Schema) -> list[str]:
    named = schema.get("type", ["object"] if schema.get("properties") else [])
    return [named] if isinstance(named, str) else list(named)


def has_type(value: Json, schema: Schema) -> bool:
    allowed, kind = kinds(schema), KINDS.get(type(value), "string")
    if isinstance(value, Text):
        return not allowed or any(
            re.fullmatch(SPELLINGS.get(one, "(?s).*"), value)
            for one in allowed
            if one not in ("null", "object")
        )
    return not allowed or kind in allowed or (kind == "integer" and "number" in allowed)


def compare_inside(value: Json, schema: Schema, place: str) -> Verdict:
    if not kinds(schema):
        return Verdict(free=1)
    if isinstance(value, Text) and kinds(schema) == ["array"]:
        value = [Text(item) for item in value.split(",")]
    verdict = Verdict()
    if isinstance(value, list):
        for item in value:
            verdict.add(compare(item, schema.get("items", {}), f"{place}[]"))
    elif isinstance(value, dict):
        members, rest = schema.get("properties", {}), schema.get("additionalProperties")
        for name, member in value.items():
            if name in members:
                verdict.add(compare(member, members[name], f"{place}/{name}"))
            elif isinstance(rest, dict) and rest:
                verdict.add(compare(member, rest, f"{place}/{name}"))
            elif members or rest is False:
                verdict.problems.append(f"{place}/{name} is unknown")
            else:
                verdict.free += 1
    elif isinstance(value, str) and kinds(schema) == ["string"] and value not in schema.get("enum", [value]):
        verdict.problems.append(f"{place} cannot be {value!r}")
    else:
        verdict.typed = 1
    return verdict
