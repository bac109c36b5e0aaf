"""Fetches the packages of sources.toml, and reads each kind of schema as a list of routes."""

import json
import re
import subprocess
import tarfile
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path
from urllib.parse import unquote

from shapes import Json, Schema, alternatives

NOTHING: Schema = {"type": "object", "additionalProperties": False}


@dataclass
class Route:
    method: str
    path: str
    query: Schema
    body: Schema
    answers: dict[str, Schema] = field(default_factory=dict)
    """By status, by `2XX` and `4XX`, or as `default`."""
    is_published: bool = True
    """Whether a schema has the route itself, and not only sources.toml."""

    def matches(self, method: str, path: str) -> bool:
        pattern = "[^/]+".join(map(re.escape, re.split(r"\{.*?\}", self.path)))
        return self.method in (method, "*") and re.fullmatch(pattern, path) is not None

    def answer(self, status: int) -> Schema | None:
        keys = [str(status), f"{status // 100}XX", *(["default"] if status >= 400 else [])]
        return next((self.answers[key] for key in keys if key in self.answers), None)


def fetch(package: str, patterns: list[str], modules: Path) -> None:
    """Unpacks the files that match, without running any of the package's scripts."""
    folder, stamp = modules / package.rpartition("@")[0], json.dumps([package, patterns])
    fetched = folder / ".fetched"
    if fetched.exists() and fetched.read_text() == stamp:
        return
    with tempfile.TemporaryDirectory() as scratch:
        command = ["npm", "pack", "--ignore-scripts", "--loglevel=error", package]
        subprocess.run(command, cwd=scratch, stdout=subprocess.DEVNULL, check=True)
        with tarfile.open(next(Path(scratch).glob("*.tgz"))) as archive:
            for member in archive:
                member.name = member.name.partition("/")[2]
                if any(fnmatchcase(member.name, pattern) for pattern in ["package.json", *patterns]):
                    archive.extract(member, folder, filter="data")
    fetched.write_text(stamp)


def link(node: Json, root: Json, folder: Path) -> Json:
    """Replaces each `$ref` with a function that returns its target."""

    def target(reference: str) -> Json:
        file, _, pointer = reference.partition("#")
        found = load((folder / file).resolve()) if file else root
        for name in unquote(pointer).split("/")[1:]:
            found = found[int(name) if isinstance(found, list) else name.replace("~1", "/")]
        return found

    if isinstance(node, dict | list):
        for child in node.values() if isinstance(node, dict) else node:
            link(child, root, folder)
    if isinstance(node, dict) and isinstance(reference := node.get("$ref"), str):
        node["$ref"] = lambda: target(reference)
    return node


@cache
def load(file: Path) -> Json:
    document = json.loads(file.read_bytes())
    return link(document, document, file.parent)


def followed(node: Json) -> Json:
    return followed(node["$ref"]()) if "$ref" in node else node


def openapi_routes(file: Path) -> Iterator[Route]:
    def content(node: Json) -> Schema | None:
        schemas = [media.get("schema", {}) for media in followed(node).get("content", {}).values()]
        return {"anyOf": schemas} if schemas else None

    for path, item in load(file)["paths"].items():
        for method in item.keys() & {"delete", "get", "head", "patch", "post", "put"}:
            operation = item[method]
            parameters = map(followed, item.get("parameters", []) + operation.get("parameters", []))
            query = {one["name"]: one.get("schema", {}) for one in parameters if one["in"] == "query"}
            # A response without content is documented, but says nothing of its body.
            answers = {status: content(answer) or {} for status, answer in operation["responses"].items()}
            body = content(operation.get("requestBody", {})) or NOTHING
            yield Route(method.upper(), path, NOTHING | {"properties": query}, body, answers)


def hyper_routes(file: Path, error: Path) -> Iterator[Route]:
    for one in load(file)["links"]:
        if one["rel"] in ("self", "collection"):
            answers = {"2XX": one["targetSchema"], "4XX": load(error)}
            yield Route("*", one["href"], {}, {}, answers)
            if one["rel"] == "collection":
                yield Route("POST", one["href"], {}, {}, answers | {"2XX": load(file)})


def typescript(modules: Path, file: str, wanted: list[str], snake_case: bool = False) -> dict[str, Schema]:
    command = ["node", str(Path(__file__).with_name("types.cjs")), str(modules), file]
    named: dict[str, Schema] = json.loads(subprocess.check_output(command, input=json.dumps(wanted).encode()))
    for schema in named.values():
        if snake_case and "properties" in schema:
            members = schema["properties"].items()
            schema["properties"] = {re.sub("([A-Z])", r"_\1", name).lower(): one for name, one in members}
    link(named, named, modules)
    return named


def routes_of(source: Json, modules: Path) -> list[Route]:
    """The first route that matches a request is the one for it."""
    published = list(openapi_routes(modules / source["openapi"])) if "openapi" in source else []
    for file in source.get("hyper", []):
        published += hyper_routes(modules / file, modules / source["error"])
    published.sort(key=lambda route: (route.path.count("{"), route.method == "*"))
    if "types" not in source:
        return published

    wanted = sorted({text for parts in source["routes"].values() for text in parts.values()})
    named = typescript(modules, source["types"], wanted, source.get("snake_case", False))
    typed = []
    for name, texts in source["routes"].items():
        (method, path), parts = name.split(), {part: named[text] for part, text in texts.items()}
        known = next((route for route in published if route.matches(method, path)), None)
        answers = {status: one for status, one in known.answers.items() if status[0] == "4"} if known else {}
        answers |= {"2XX": parts["answer"]} | ({"4XX": parts["error"]} if "error" in parts else {})
        typed.append(
            Route(
                method,
                path,
                parts.get("query", NOTHING),
                parts.get("body", NOTHING),
                answers,
                known is not None,
            )
        )
    return typed + published


class GraphQl:
    """A schema as GraphQL Code Generator writes it in TypeScript: `Query`, and `QueryIssueArgs` for a field.

    It reads what profiles write: one operation, with variables as arguments, and no aliases or fragments.
    """

    def __init__(self, modules: Path, file: str) -> None:
        text = (modules / file).read_text()
        self.types = typescript(
            modules, file, re.findall(r"(?m)^type ((?:Query|Mutation)(?:\w+Args)?) =", text)
        )

    def route(self, query: str) -> tuple[Route, list[str]]:
        """The route that this query makes, and what is wrong with the query."""
        parts = re.fullmatch(r"(?s)\s*(query|mutation)\s*\w*\s*(?:\((.*?)\))?\s*(\{.*\})\s*", query)
        if not parts:
            return Route("POST", "/graphql", NOTHING, {}), ["query cannot be read"]
        root, declared = parts[1].title(), dict(re.findall(r"\$(\w+):\s*([\w\[\]!]+)", parts[2] or ""))
        tokens = re.findall(r"\w+(?:\(.*?\))?|[^\s,]", parts[3])[::-1]
        variables: dict[str, Schema] = {}
        problems: list[str] = []

        def pass_arguments(name: str, arguments: str) -> None:
            taken = members_of(self.types.get(f"{root}{name[0].upper()}{name[1:]}Args", {}))
            passed = dict(re.findall(r"(\w+):\s*\$?(\w+)", arguments))
            for argument in sorted(passed.keys() - taken.keys()):
                problems.append(f"query/{name} takes no {argument}")
            for argument, schema in taken.items():
                is_required = not schema["declared"].startswith("InputMaybe")
                expected = re.findall(r"\w+", schema["declared"])[-1] + "!" * is_required
                if argument in passed:
                    variables[passed[argument]] = schema
                    if declared.get(passed[argument]) not in (expected, f"{expected}!"):
                        problems.append(f"query/{name} takes {argument} as {expected}")
                elif is_required:
                    problems.append(f"query/{name} needs {argument}")

        def select(schema: Schema, place: str) -> Schema:
            """The schema, with only the members that the next tokens select."""
            members, selected = members_of(schema), {}
            tokens.pop()
            while (token := tokens.pop()) != "}":
                name, _, arguments = token.partition("(")
                if name not in members:
                    problems.append(f"{place}/{name} is unknown")
                elif place == "query":
                    pass_arguments(name, arguments)
                member = members.get(name, {})
                if tokens[-1] != "{" and members_of(member):
                    problems.append(f"{place}/{name} needs a selection")
                selected[name] = select(member, f"{place}/{name}") if tokens[-1] == "{" else member
            return narrowed(schema, selected)

        data = {"anyOf": [select(self.types[root], "query"), {"type": "null"}]}
        body = {"properties": {"query": {"type": "string"}, "variables": NOTHING | {"properties": variables}}}
        error = {"message": {"type": "string"}, "locations": {}, "path": {}, "extensions": {}}
        answer = {"properties": {"data": data, "errors": {"type": "array", "items": {"properties": error}}}}
        return Route("POST", "/graphql", NOTHING, body, {"2XX": answer, "4XX": answer}), problems


def members_of(schema: Schema) -> dict[str, Schema]:
    members: dict[str, Schema] = {}
    for option in alternatives(schema):
        members |= members_of(option["items"]) if "items" in option else option.get("properties", {})
    return members


def narrowed(schema: Schema, members: dict[str, Schema]) -> Schema:
    def one(option: Schema) -> Schema:
        if "items" in option:
            return {"type": "array", "items": narrowed(option["items"], members)}
        return {"type": "null"} if option.get("type") == "null" else NOTHING | {"properties": members}

    return {"anyOf": [one(option) for option in alternatives(schema)]}
