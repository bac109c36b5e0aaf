"""Publishing with the Python package, as pip installed it."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
from conftest import free_port, run
from pubtx import AsyncClient, Client, PublishRequest, Request, errors, input_from
from pubtx.v1 import publish_pb2 as pb
from pubtx.v1 import transaction_pb2 as tx
from python_client import connected_client, from_now, post, script, texts

client = pytest.fixture(connected_client)
Code = grpc.StatusCode


def test_a_lost_response_and_a_repeat_leave_one_post(mock, client):
    script(mock, "lose_response")
    first, second = client.publish(post("a")), client.publish(post("a"))
    assert first.state == tx.STATE_VERIFIED
    assert first == second == client.get(first.publish_transaction_id) == client.get(intent_id="a")
    assert (
        client.cancel(first.publish_transaction_id).outcome == pb.CancelTransactionResponse.OUTCOME_TOO_LATE
    )
    assert texts(mock) == ["Hello"]


def test_a_dict_is_the_same_request(mock, client):
    first = client.publish(post("a", "é"))
    request = {field.name: value for field, value in post("a").ListFields()}
    assert client.publish(request | {"payload": {"text": "é"}}) == first
    with pytest.raises(ValueError, match="JSON"):
        client.publish(request | {"payload": {"text": float("nan")}})
    unused = {"wait", "patience", "validate_only"}
    assert set(Request.__annotations__) == set(PublishRequest.DESCRIPTOR.fields_by_name) - unused
    assert texts(mock) == ["é"]


def test_patience_ends_with_the_active_transaction(mock, client):
    script(mock, {"status": {"status": 429, "retry_after": 600}})
    assert client.publish(post("a"), patience=0.5).phase == tx.PHASE_ACTIVE
    assert texts(mock) == []


def test_publish_outlasts_a_server_that_is_not_up_yet(mock, start):
    address = f"127.0.0.1:{free_port()}"
    with Client(address) as client, ThreadPoolExecutor() as pool:
        with pytest.raises(errors.NoAnswer):
            client.publish(post("a"), patience=0.2)
        publishing = pool.submit(client.publish, post("a"))
        start("pubtx", "serve", "--listen", address)
        assert publishing.result().state == tx.STATE_VERIFIED
    assert texts(mock) == ["Hello"]


def test_refusals_carry_their_metadata(mock, client):
    first = client.publish(post("a"))
    with pytest.raises(errors.DuplicateBlocked) as blocked:
        client.publish(post("a", "Bye"))
    assert blocked.value.publish_transaction_id == first.publish_transaction_id
    assert (blocked.value.fields, blocked.value.code) == ("payload", Code.FAILED_PRECONDITION)
    with pytest.raises(errors.InvalidField) as invalid:
        client.publish(post("b", operation="poem"))
    assert invalid.value.field == "operation"
    with pytest.raises(errors.TransactionNotFound):
        client.get(intent_id="b")
    with pytest.raises(ValueError, match="validate_only"):
        client.publish(post("c", validate_only=True))
    assert texts(mock) == ["Hello"]


def test_tls_and_tokens(mock, serve, tmp_path):
    run(
        *["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-keyout", "key", "-out", "cert"],
        *["-subj", "/CN=pubtx", "-addext", "subjectAltName=IP:127.0.0.1"],
        cwd=tmp_path,
    )
    config = tmp_path / "pubtx.toml"
    config.write_text(
        f"server.tls = {{ cert_file = 'cert', key_file = 'key' }}\n{config.read_text()}"
        "[callers.team]\ntoken.env = 'TOKEN'\naccounts = ['*/*']\n"
    )
    address, ca = serve(TOKEN="long-token-of-the-team")["grpc"], tmp_path / "cert"
    with Client(address, "long-token-of-the-team\n", ca) as client:
        client.publish(post("a"))
    with Client(f"https://{address}", "other", ca) as client, pytest.raises(errors.TokenRefused):
        client.publish(post("b"))
    with Client(f"https://{address}", "long-token-of-the-team") as client, pytest.raises(errors.NoAnswer):
        client.publish(post("c"), patience=0)

    async def publish():
        async with AsyncClient(address, "long-token-of-the-team", ca) as client:
            await client.upload(ca)
            await client.ensure_published(post("a"))

    asyncio.run(publish())
    with pytest.raises(ValueError, match="without TLS"):
        Client(f"http://{address}", "long-token-of-the-team", ca)
    assert texts(mock) == ["Hello"]


def test_a_batch_feeds_one_post_into_the_next(mock, client):
    reply = post("b", "Re: ID", inputs=[input_from("a", pointer="/text", placeholder="ID")])
    for _ in range(2):
        first, second = client.publish_batch([post("a"), reply])
        assert (first.state, second.state) == (tx.STATE_VERIFIED, tx.STATE_VERIFIED)
    assert sorted(texts(mock)) == ["Hello", f"Re: {first.provider_resource_id}"]


def test_a_batch_with_a_bad_member_records_nothing(mock, client):
    with pytest.raises(errors.InvalidField) as invalid:
        client.publish_batch([post("a"), post("b", operation="poem")])
    assert invalid.value.field == "requests[1].operation"
    with pytest.raises(errors.TransactionNotFound):
        client.get(intent_id="a")
    assert texts(mock) == []


def test_a_schedule_is_awaited_only_within_the_patience(mock, client):
    began = time.monotonic()
    later = post("later", send_after_time=from_now(3600))
    scheduled = client.publish(later, patience=120)
    _, waiting = client.publish_batch([later, post("then", after=["later"])], patience=120)
    assert time.monotonic() - began < 100
    assert (scheduled.reason, waiting.reason) == (tx.REASON_SCHEDULED, tx.REASON_WAITING_FOR_PREREQUISITE)
    assert client.cancel(scheduled.publish_transaction_id).transaction.state == tx.STATE_CANCELLED
    assert client.publish(post("soon", "Soon", send_after_time=from_now(1))).state == tx.STATE_VERIFIED
    assert texts(mock) == ["Soon"]


def test_a_change_of_what_is_scheduled_is_not_awaited(client):
    began = time.monotonic()
    later = post("later", provider="media", send_after_time=from_now(3600))
    removal = PublishRequest(publish_intent_id="removal", withdraws="later")
    assert client.publish_batch([later, removal], patience=120)[1].phase == tx.PHASE_ACTIVE
    assert time.monotonic() - began < 100


@pytest.mark.parametrize("targets", [{}, {"param": "board", "pointer": "/text"}])
def test_an_input_has_one_target(targets):
    with pytest.raises(ValueError, match="either param or pointer"):
        input_from("a", **targets)
