"""The OpenAPI document, held against real calls by a JSON Schema validator."""

import json
import re

import jsonschema
import pytest
from board import intent, named, path_of, unstarted_pubtx

pubtx = pytest.fixture(unstarted_pubtx)


def test_calls_and_answers_fit_their_schemas(pubtx):
    with pubtx.start().open("/openapi.json") as response:
        document = json.load(response)
    schemas = document["components"]["schemas"]
    for name, schema in schemas.items():
        assert re.fullmatch(r"[\w.-]+", name)
        jsonschema.Draft202012Validator.check_schema(schema)
        schema["additionalProperties"] = False

    def exchange(method, body, outcome="200"):
        operation = document["paths"][path_of(method)]["post"]
        messages = pubtx.send(method, body)[1]
        for part, values in (operation["requestBody"], [body]), (operation["responses"][outcome], messages):
            [media] = part["content"].values()
            validator = jsonschema.Draft202012Validator(document | media["schema"])
            for value in values:
                validator.validate(value)
        return messages[0]

    one = named(exchange("Publish", intent("one"))["transaction"])
    for method in "GetHistory", "GetEvidence", "WatchTransaction", "CancelTransaction":
        exchange(method, one)
    for method in "GetStatus", "ListTransactions", "AuditTransactions":
        exchange(method, {})
    exchange("Publish", {}, "default")
