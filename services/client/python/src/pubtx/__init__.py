"""A pubtx client that repeats calls safely and waits for the outcome."""

from pubtx import errors
from pubtx._async_client import AsyncClient
from pubtx._client import Client
from pubtx._inputs import input_from
from pubtx._requests import Request
from pubtx.errors import PubtxError
from pubtx.v1.account_pb2 import Account, PutAccountRequest
from pubtx.v1.publish_pb2 import PlanStep, PublishRequest
from pubtx.v1.transaction_pb2 import File, Input, Transaction

__all__ = [
    "Account",
    "AsyncClient",
    "Client",
    "File",
    "Input",
    "PlanStep",
    "PublishRequest",
    "PubtxError",
    "PutAccountRequest",
    "Request",
    "Transaction",
    "errors",
    "input_from",
]
