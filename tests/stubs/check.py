#!/usr/bin/env python3
"""Holds the stubs of the built-in profiles, and what pubtx sends to them, against published schemas.

It runs the contract tests through a recording proxy. sources.toml names the schemas. It needs node and npm.
"""

import argparse
import email
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
import tomllib
from collections import Counter
from fnmatch import fnmatchcase
from pathlib import Path
from urllib.parse import parse_qsl

from recorder import Exchange, recording
from schemas import GraphQl, Route, fetch, routes_of
from shapes import Json, Text, Verdict, compare

PROJECT = Path(__file__).resolve().parents[2]
TESTS = "cargo test --workspace --test system -- contract::built_in"


def form(encoded: str) -> Json:
    """`a[b]=1` is an object in an object, and `a[0]=1` or `a[]=1` a list."""

    def with_lists(node: Json) -> Json:
        if not isinstance(node, dict):
            return node
        members = {name: with_lists(member) for name, member in node.items()}
        return (
            list(members.values())
            if members and all(re.fullmatch(r"\d*", name) for name in members)
            else members
        )

    root: Json = {}
    for key, value in parse_qsl(encoded, keep_blank_values=True):
        node, (*parents, name) = root, key.replace("]", "").split("[")
        for parent in parents:
            node = node.setdefault(parent, {})
        node[name] = Text(value)
    return with_lists(root)


def members_sent(exchange: Exchange) -> Json:
    """None for a request that is empty, or only a file's bytes."""
    match exchange.media_type.partition(";")[0]:
        case "application/json":
            return json.loads(exchange.body)
        case "application/x-www-form-urlencoded":
            return form(exchange.body.decode())
        case "multipart/form-data":
            header = f"Content-Type: {exchange.media_type}\r\n\r\n".encode()
            members: Json = {}
            for part in email.message_from_bytes(header + exchange.body).walk():
                if part.get_content_type() == "application/json" and not part.get_filename():
                    members |= json.loads(str(part.get_payload()))
                elif not part.is_multipart() and not part.get_filename():
                    members[part.get_param("name", header="content-disposition")] = Text(part.get_payload())
            return members
    return None


class Checker:
    """Judges the exchanges of one profile."""

    def __init__(self, source: Json, modules: Path) -> None:
        self.source, self.routes = source, routes_of(source, modules)
        self.graphql = GraphQl(modules, source["graphql"]) if "graphql" in source else None
        self.counts: Counter[str] = Counter()
        self.unpublished: set[str] = set()

    def route(self, exchange: Exchange) -> tuple[Route | None, list[str]]:
        if self.graphql and (exchange.method, exchange.path) == ("POST", "/graphql"):
            return self.graphql.route(members_sent(exchange)["query"])
        prefix = re.match(self.source.get("prefix", ""), exchange.path)
        method = self.source.get("every_method", exchange.method)
        for route in self.routes:
            if prefix and route.matches(method, exchange.path[prefix.end() :]):
                return route, []
        return None, ["no such route"]

    def problems(self, exchange: Exchange) -> list[str]:
        self.counts["exchanges"] += 1
        route, problems = self.route(exchange)
        name, verdict = f"{exchange.method} {route.path if route else exchange.path}", Verdict(problems)
        if not route or not route.is_published:
            self.unpublished.add(name)
        if route:
            verdict.add(
                compare(form(exchange.query), route.query, "parameters") if exchange.query else Verdict()
            )
            if (sent := members_sent(exchange)) is not None:
                verdict.add(compare(sent, route.body, "request"))
            verdict.add(self.judge_answer(exchange, route))
        self.counts.update(typed=verdict.typed, free=verdict.free)
        return [f"{name}: {problem}" for problem in dict.fromkeys(verdict.problems)]

    def judge_answer(self, exchange: Exchange, route: Route) -> Verdict:
        schema = route.answer(exchange.status)
        if exchange.status < 300 and schema is None:
            return Verdict([f"status {exchange.status} is not documented"])
        try:
            answer = json.loads(exchange.answer)
        except ValueError:
            schema = None
        if schema is None or exchange.status >= 500:
            self.counts["faults"] += 1
            return Verdict()
        return compare(answer, schema, "answer")


def check(profile: str, source: Json, exchanges: list[Exchange], modules: Path, is_verbose: bool) -> int:
    """Prints the profile's report, and returns the number of mismatches."""
    checker, patterns = Checker(source, modules), source.get("allow", [])
    found: Counter[str] = Counter()
    for exchange in exchanges:
        problems = checker.problems(exchange)
        found.update(problems)
        if is_verbose:
            shown = f"{profile} {exchange.operation}: {exchange.method} {exchange.path} {exchange.status}"
            print(f"  {shown}: {'; '.join(problem.partition(': ')[2] for problem in problems) or 'ok'}")

    def allows(pattern: str, problem: str) -> bool:
        return fnmatchcase(problem, pattern.replace("[", "[[]"))

    wrong = sorted(problem for problem in found if not any(allows(one, problem) for one in patterns))
    counts = checker.counts
    print(
        f"{profile}: {counts['exchanges']} exchanges, {counts['faults']} of them deliberate faults; "
        f"{counts['typed']} values match, {counts['free']} are free-form; "
        f"{len(found) - len(wrong)} allowed, {len(wrong)} mismatches"
    )
    if checker.unpublished:
        print("  routes that no schema lists:", *sorted(checker.unpublished), sep="\n    ")
    for pattern in patterns:
        if not any(allows(pattern, problem) for problem in found):
            print(f"  allowed, but not seen: {pattern}")
    for problem in wrong:
        print(f"  MISMATCH {problem} ({found[problem]}x)")
    return len(wrong)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--run", metavar="COMMAND", help=f"run here, instead of: {TESTS}")
    parser.add_argument("--verbose", action="store_true", help="print each exchange")
    arguments = parser.parse_args()

    sources = tomllib.loads(Path(__file__).with_name("sources.toml").read_text())
    tools = Path(os.environ.get("PUBTX_TOOLS") or Path(tempfile.gettempdir()) / "pubtx-tools")
    modules = tools.resolve() / "schemas/node_modules"
    for package, patterns in sources["packages"].items():
        fetch(package, patterns, modules)

    exchanges: list[Exchange] = []
    with recording(exchanges) as address:
        tests = subprocess.run(
            shlex.split(arguments.run or TESTS),
            cwd=None if arguments.run else PROJECT,
            env=os.environ | {"PUBTX_STUB_CHECKER": address},
            check=False,
        )

    mismatches, without_schema, unseen = 0, [], []
    for file in sorted((PROJECT / "adapters/http/profiles").glob("*.toml")):
        profile, source = file.stem, sources["profiles"].get(file.stem)
        if source is None:
            without_schema.append(profile)
            continue
        own = [exchange for exchange in exchanges if exchange.profile == profile]
        seen = {exchange.operation for exchange in own}
        unseen += [
            f"{profile} {name}" for name in tomllib.loads(file.read_text())["operations"] if name not in seen
        ]
        if own:
            mismatches += check(profile, source, own, modules, arguments.verbose)
    print(f"Profiles with no schema: {', '.join(without_schema)}")
    print(f"Operations that did not pass the proxy: {', '.join(unseen) or 'none'}")

    if tests.returncode:
        sys.exit("The tests failed.")
    if not exchanges:
        sys.exit("Nothing passed the proxy.")
    if mismatches:
        sys.exit(f"{mismatches} mismatches.")


if __name__ == "__main__":
    main()
