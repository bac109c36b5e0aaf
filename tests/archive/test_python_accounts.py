"""Stored accounts and quotas, through the Python package."""

import base64
import os

import pytest
from conftest import free_port
from pubtx import Account, Client, PutAccountRequest, errors
from pubtx.v1 import transaction_pb2 as tx
from python_client import connected_client, from_now, post, texts

client = pytest.fixture(connected_client)


@pytest.fixture
def product(mock, tmp_path):
    """Adds a key, and a caller that may put accounts."""
    (tmp_path / "sealing.key").write_bytes(base64.b64encode(os.urandom(32)))
    (tmp_path / "product.token").write_text("long-token-of-the-product")
    with (tmp_path / "pubtx.toml").open("a") as config:
        config.write("[secrets]\nkeys = [{ file = 'sealing.key' }]\n")
        config.write("[callers.product]\ntoken.file = 'product.token'\nmanages = ['listed']\n")
        config.write("quota.unfinished = 2\n")


def account(name, secret, **fields):
    return PutAccountRequest(
        provider="listed", target_account=name, secret=secret, **{"id": "alice"} | fields
    )


def test_a_stored_account_is_refused_and_reconnects(mock, product, serve, tmp_path):
    request = post("a", target_account="user-1")
    with Client(serve()["grpc"], "long-token-of-the-product") as client:
        for name in ["user-1", "user-2"]:
            assert client.put_account(account(name, "wrong")).health == Account.HEALTH_OK
        assert client.publish(request).reason == tx.REASON_CREDENTIALS_REFUSED
        refused = next(client.watch_accounts("listed"))
        assert refused == client.get_account("listed", "user-1")
        assert list(client.list_accounts("listed", needs_credential=True)) == [refused]

        secret = (tmp_path / "alice.secret").read_text()
        with pytest.raises(errors.AccountDiffers) as differs:
            client.put_account(account("user-1", secret, id="bob"))
        assert differs.value.field == "id"
        client.put_account(account("user-1", secret, resume_held=True))
        assert client.publish(request).state == tx.STATE_VERIFIED

        for _ in range(2):
            client.delete_account("listed", "user-1")
        with pytest.raises(errors.AccountNotFound):
            client.get_account("listed", "user-1")
        assert [each.target_account for each in client.list_accounts("listed")] == ["user-2"]
    assert texts(mock) == ["Hello"]


def test_a_watch_of_accounts_outlasts_a_restart_but_not_its_token(product, start, tmp_path):
    address = f"127.0.0.1:{free_port()}"
    server = start("pubtx", "serve", "--listen", address)
    with Client(address, "long-token-of-the-product") as client:
        client.put_account(account("user-1", "wrong"))
        client.publish(post("a", target_account="user-1"))
        watch = client.watch_accounts("listed")
        refused = next(watch)
        server.terminate()
        server.wait()
        start("pubtx", "serve", "--listen", address)
        assert next(watch) == refused
        (tmp_path / "product.token").write_text("long-token-of-the-other")
        with pytest.raises(errors.TokenRefused):
            next(watch)


def test_a_quota_refuses_what_is_new(product, serve):
    later = [post(name, target_account="user-1", send_after_time=from_now(3600)) for name in "abc"]
    with Client(serve()["grpc"], "long-token-of-the-product") as client:
        client.put_account(account("user-1", "unused"))
        client.publish_batch(later[:2])
        with pytest.raises(errors.QuotaExceeded) as exceeded:
            client.publish(later[2])
        assert exceeded.value.quota == "unfinished"
        assert client.publish(later[0]).reason == tx.REASON_SCHEDULED


def test_a_put_needs_a_key(client):
    with pytest.raises(errors.SecretsNotConfigured):
        client.put_account(account("user-1", "secret"))
