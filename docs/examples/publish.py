"""Publishes one post: python publish.py INTENT_ID BOARD TEXT"""

import json
import os
import sys

from pubtx import Client, PublishRequest, PubtxError, Transaction, errors
from pubtx.v1.transaction_pb2 import Outcome


def publish_post(client: Client, intent_id: str, board: str, text: str) -> Transaction:
    """Raises unless it is published within a minute. It is always safe to call again with the same id."""
    request = PublishRequest(
        publish_intent_id=intent_id,
        provider="listed",
        target_account="alice",
        operation="post",
        params={"board": board},
        payload=json.dumps({"text": text}),
    )
    return client.ensure_published(request, patience=60)


def main(intent_id: str, board: str, text: str) -> int:
    address = os.environ.get("PUBTX_SERVER", "127.0.0.1:50051")
    try:
        with Client(address, os.environ.get("PUBTX_TOKEN")) as client:
            transaction = publish_post(client, intent_id, board, text)
    except errors.OutcomeError as error:
        # Only after errors.NotPublished, which is code 4, may a new intent take its place.
        outcome = Outcome.Name(error.transaction.outcome).removeprefix("OUTCOME_").lower()
        print(f"{outcome}: {error.transaction.summary}")
        return error.exit_code
    except PubtxError as error:
        print(error, file=sys.stderr)
        return 1
    print(f"published: {transaction.provider_resource_id}")
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if len(sys.argv) == 4 else __doc__)
