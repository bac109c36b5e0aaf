"""A pubtx adapter that sends mail by SMTP, and finds it by its Message-ID over IMAP.

The sender's own mailbox is among each message's recipients, and that copy is what is found and read back.
Run it with `python mail_adapter.py 127.0.0.1:7001`; docs/adapters.md has its config.
"""

import email
import email.policy
import imaplib
import json
import smtplib
import ssl
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from email.header import decode_header, make_header
from email.message import EmailMessage
from email.utils import formatdate
from urllib.parse import urlsplit

import grpc
from pubtx.v1 import adapter_pb2 as pb
from pubtx.v1 import adapter_pb2_grpc as rpc

RFC = "https://www.rfc-editor.org/rfc/rfc5321#section-4.2.5"
LOOPBACK = ("127.0.0.1", "::1", "localhost")  # Any other server must offer STARTTLS.


def seconds_left(call: pb.AdapterCall) -> float:
    left = call.deadline.ToMilliseconds() / 1000 - time.time()
    if left <= 0:
        raise TimeoutError("the deadline has passed")
    return left


def compose(call: pb.AdapterCall, to: str, subject: str, text: str) -> EmailMessage:
    message, sender = EmailMessage(email.policy.SMTP), call.account_id
    message["From"], message["To"], message["Subject"] = sender, to, subject
    message["Date"], message["Message-ID"] = formatdate(), f"<{call.key}@{sender.rpartition('@')[2]}>"
    message.set_content(text, cte="base64")
    addresses = [each.addr_spec for each in message["To"].addresses]
    if not addresses or not all("@" in address and address.isascii() for address in addresses):
        raise ValueError("`to` needs at least one address, each in ASCII")
    if (spelled := written_to(message.as_bytes())) != to.strip():  # It could never be verified.
        raise ValueError(f"write `to` as {spelled}")
    return message


def written_to(raw: bytes) -> str:
    """The header as it was written; its parsed form is spelled anew."""
    return str(make_header(decode_header(email.message_from_bytes(raw)["To"].replace("\r\n", ""))))


def begin(smtp: smtplib.SMTP, call: pb.AdapterCall, recipients: set[str]) -> None:
    """All that comes before the message itself, and so sends nothing."""
    if urlsplit(call.base_url).hostname not in LOOPBACK:
        smtp.starttls(context=ssl.create_default_context())
    smtp.login(call.account_id, call.secret)
    for code, words in [smtp.mail(call.account_id), *map(smtp.rcpt, sorted(recipients))]:
        if code // 100 != 2:
            raise smtplib.SMTPResponseException(code, words)


def refusal(code: int, words: bytes | str) -> pb.SendResponse:
    outcomes = {4: pb.SEND_OUTCOME_THROTTLED, 5: pb.SEND_OUTCOME_REJECTED}
    by_class = outcomes.get(code // 100, pb.SEND_OUTCOME_UNSPECIFIED)
    outcome = pb.SEND_OUTCOME_UNAUTHORIZED if code in (530, 535) else by_class
    return pb.SendResponse(outcome=outcome, detail=f"{code} {words!r}")


def find(call: pb.AdapterCall, key: str) -> list[tuple[str, pb.AdapterResource]]:
    """Each copy, with its number in the mailbox."""
    url = urlsplit(call.settings["imap_url"])
    with imaplib.IMAP4(url.hostname or "", url.port or 143, seconds_left(call)) as imap:
        if url.hostname not in LOOPBACK:
            imap.starttls(ssl.create_default_context())
        imap.login(call.account_id, call.secret)
        if imap.select(call.settings.get("mailbox", "INBOX"), readonly=True)[0] != "OK":
            raise OSError("the mailbox cannot be opened")
        status, (numbers,) = imap.uid("SEARCH", "HEADER", "Message-ID", f'"<{key}@"')
        if status != "OK":
            raise OSError("the search failed")
        fetched = [(uid, imap.uid("FETCH", uid, "(BODY.PEEK[])")[1]) for uid in numbers.decode().split()]
        return [(uid, shown(parts[0][1])) for uid, parts in fetched]


def shown(raw: bytes) -> pb.AdapterResource:
    message = email.message_from_bytes(raw, policy=email.policy.default)
    content = {"to": written_to(raw), "subject": message["Subject"], "text": message.get_content()}
    key = message["Message-ID"].strip("<> ").partition("@")[0]
    sender = message["Return-Path"].strip("<>")
    return pb.AdapterResource(id=key, key=key, account_id=sender, content=json.dumps(content))


class Mail(rpc.AdapterServiceServicer):
    def Describe(self, request: pb.DescribeRequest, context: grpc.ServicerContext) -> pb.DescribeResponse:
        promise = pb.DescribeResponse(source=RFC, checked="2026-12-27", needs_secret=True)
        promise.valid_for.seconds, message = 365 * 86400, promise.operations["message"]
        message.example_payload = '{"to": "nobody@example.test", "subject": "$NAME", "text": "$TEXT"}'
        # Mail can wait in a queue for days, so there is no settle or lag: it is found, or else held.
        message.timeout.seconds, message.lookup.account_scoped = 30, True
        for field in ("/to", "/subject", "/text"):
            message.compare.add(sent=field, read=field, normalize=["newlines", "trim"])
        return promise

    def Send(self, request: pb.SendRequest, context: grpc.ServicerContext) -> pb.SendResponse:
        call, url, is_begun = request.call, urlsplit(request.call.base_url), False
        if "imap_url" not in call.settings:
            return pb.SendResponse(outcome=pb.SEND_OUTCOME_NOT_SENT, detail="the setting imap_url is missing")
        try:
            message = compose(call, **json.loads(request.payload))
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            return pb.SendResponse(outcome=pb.SEND_OUTCOME_REJECTED, detail=f"not a mail: {error!r}")
        try:
            with closing(smtplib.SMTP(url.hostname or "", url.port or 587, None, seconds_left(call))) as smtp:
                begin(smtp, call, {to.addr_spec for to in message["To"].addresses} | {call.account_id})
                seconds_left(call)
                is_begun = True
                code, words = smtp.data(message.as_bytes())
        except smtplib.SMTPResponseException as error:
            return refusal(error.smtp_code, error.smtp_error)
        except OSError as error:
            outcome = pb.SEND_OUTCOME_UNSPECIFIED if is_begun else pb.SEND_OUTCOME_NOT_SENT
            return pb.SendResponse(outcome=outcome, detail=repr(error))
        accepted = pb.SendResponse(outcome=pb.SEND_OUTCOME_ACCEPTED, resource_id=call.key)
        return accepted if code == 250 else refusal(code, words)

    def Lookup(self, request: pb.LookupRequest, context: grpc.ServicerContext) -> pb.LookupResponse:
        copies = find(request.call, request.call.key)
        for uid, copy in copies[1:]:  # They share a Message-ID, and each has to count.
            copy.id += f".{uid}"
        return pb.LookupResponse(resources=[copy for _, copy in copies])

    def ReadBack(self, request: pb.ReadBackRequest, context: grpc.ServicerContext) -> pb.ReadBackResponse:
        copies = find(request.call, request.resource_id) if request.resource_id.isalnum() else []
        return pb.ReadBackResponse(resource=copies[0][1] if copies else None)


def serve(adapter: rpc.AdapterServiceServicer, address: str) -> None:
    server = grpc.server(ThreadPoolExecutor(32))
    rpc.add_AdapterServiceServicer_to_server(adapter, server)
    server.add_insecure_port(address)
    server.start()
    server.wait_for_termination()


if __name__ == "__main__":
    serve(Mail(), sys.argv[1])
