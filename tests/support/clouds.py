"""Azure's emulator, a stand-in for Google Cloud Storage, and a relay that adds faults to any."""

import base64
import hashlib
import hmac
import json
import threading
from contextlib import contextmanager
from datetime import UTC, datetime
from email.utils import format_datetime
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from typing import NamedTuple
from urllib.parse import parse_qsl, unquote, urlsplit
from xml.sax.saxutils import escape

import httpx

AZURE_ACCOUNT, AZURE_KEY = "dummyuser", base64.b64encode(b"dummysecret").decode()


def settings(scheme, port):
    """Variables with dummy credentials, without which a client would ask a metadata server."""
    url = f"http://127.0.0.1:{port}"
    account = f"AccountName={AZURE_ACCOUNT};AccountKey={AZURE_KEY}"
    unsigned = dict.fromkeys(["private_key", "private_key_id", "client_email"], "dummysecret")
    google_key = json.dumps(unsigned | {"gcs_base_url": url, "disable_oauth": True})
    return {
        "s3": {"AWS_ENDPOINT_URL": url},
        "az": {"AZURE_STORAGE_CONNECTION_STRING": f"{account};BlobEndpoint={url}/{AZURE_ACCOUNT}"},
        "gs": {"GOOGLE_SERVICE_ACCOUNT_KEY": google_key},
    }[scheme]


def create_container(port, name):
    """obstore makes none, so this request is signed here."""
    path = f"/{AZURE_ACCOUNT}/{name}"
    headers = {"x-ms-date": format_datetime(datetime.now(UTC), True), "x-ms-version": "2023-11-03"}
    lines = ["PUT", *[""] * 11, *map(":".join, headers.items()), f"/{AZURE_ACCOUNT}{path}"]
    text = "\n".join([*lines, "restype:container"]).encode()
    signature = base64.b64encode(hmac.digest(base64.b64decode(AZURE_KEY), text, "sha256")).decode()
    headers["Authorization"] = f"SharedKey {AZURE_ACCOUNT}:{signature}"
    url = f"http://127.0.0.1:{port}{path}?restype=container"
    httpx.put(url, headers=headers).raise_for_status()


class Request(NamedTuple):
    method: str
    target: str
    headers: dict  # by names in lower case
    body: bytes


class Reply(NamedTuple):
    status: int
    headers: dict = {}
    body: bytes = b""


def refusal(status, code, text=""):
    body = f"<Error><Code>{code}</Code><Message>{text}</Message></Error>"
    return Reply(status, {}, body.encode())


@contextmanager
def serving(answer, port=0):
    """Serve HTTP on loopback, and yield the port. If `answer` gives None, the line goes dead."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

        def respond(self):
            headers = {name.lower(): value for name, value in self.headers.items()}
            body = self.rfile.read(int(headers.get("content-length", 0)))
            if not (reply := answer(Request(self.command, self.path, headers, body))):
                self.close_connection = True
                return
            headers = {"content-length": len(reply.body)} | reply.headers
            self.send_response_only(reply.status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            if self.command != "HEAD":
                self.wfile.write(reply.body)
                self.close_connection = len(reply.body) < int(headers["content-length"])

        do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = respond

    with ThreadingHTTPServer(("127.0.0.1", port), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield server.server_port
        finally:
            server.shutdown()


class Relay:
    """Passes requests on to a server, unless a test sets `meddle` to do otherwise with them."""

    def __init__(self, port):
        self._port, self.meddle = port, self.forward

    def __call__(self, request):
        return self.meddle(request)

    def forward(self, request):
        connection = HTTPConnection("127.0.0.1", self._port)
        connection.request(request.method, request.target, request.body or None, request.headers)
        with connection.getresponse() as reply:
            headers = {name.lower(): value for name, value in reply.getheaders()}
            for name in ["transfer-encoding", "connection"]:
                headers.pop(name, None)
            body = reply.read()
        connection.close()
        return Reply(reply.status, headers, body)

    def cut_short(self, request):
        status, headers, body = self.forward(request)
        return Reply(status, {"content-length": len(body)} | headers, body[: len(body) // 2])


class Blob(NamedTuple):
    data: bytes
    generation: str
    written: datetime


class GoogleStandIn:
    """As much of Google's XML API as is used. The public emulators ignore its preconditions."""

    PAGE = 20

    def __init__(self):
        self.buckets, self._generations, self._lock = {}, count(1_000), threading.Lock()

    def __call__(self, request):
        url = urlsplit(request.target)
        bucket, _, name = unquote(url.path[1:]).partition("/")
        with self._lock:
            if (blobs := self.buckets.get(bucket)) is None:
                return refusal(404, "NoSuchBucket")
            if not name:
                return self._list(blobs, dict(parse_qsl(url.query)))
            if request.method == "PUT":
                return self._put(blobs, name, request)
            if name not in blobs:
                return refusal(404, "NoSuchKey")
            if request.method == "DELETE":
                del blobs[name]
                return Reply(204)
            return self._get(blobs[name], request.headers.get("range"))

    def _put(self, blobs, name, request):
        current = blobs[name].generation if name in blobs else "0"
        if request.headers.get("x-goog-if-generation-match", current) != current:
            return refusal(412, "PreconditionFailed")
        blobs[name] = Blob(request.body, str(next(self._generations)), datetime.now(UTC))
        return Reply(200, self._headers(blobs[name]))

    def _get(self, blob, wanted):
        if not wanted:
            return Reply(200, self._headers(blob), blob.data)
        (first, last), size = wanted.removeprefix("bytes=").split("-"), len(blob.data)
        span = (
            range(size)[int(first) : int(last or size) + 1] if first else range(size)[-int(last) :]
        )
        headers = self._headers(blob) | {"content-range": f"bytes {span[0]}-{span[-1]}/{size}"}
        return Reply(206, headers, blob.data[span.start : span.stop])

    def _headers(self, blob):
        return {
            "etag": f'"{hashlib.md5(blob.data).hexdigest()}"',
            "x-goog-generation": blob.generation,
            "last-modified": format_datetime(blob.written, True),
        }

    def _list(self, blobs, query):
        after = query.get("continuation-token") or query.get("start-after", "")
        names = sorted(n for n in blobs if n.startswith(query.get("prefix", "")) and n > after)
        items = [
            f"<Contents><Key>{escape(name)}</Key><Size>{len(blobs[name].data)}</Size>"
            f"<LastModified>{blobs[name].written.isoformat()}</LastModified></Contents>"
            for name in names[: self.PAGE]
        ]
        if len(names) > self.PAGE:
            last = escape(names[self.PAGE - 1])
            items.append(f"<NextContinuationToken>{last}</NextContinuationToken>")
        return Reply(200, {}, f"<ListBucketResult>{''.join(items)}</ListBucketResult>".encode())
