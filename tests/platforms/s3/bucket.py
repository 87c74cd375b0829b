"""An S3 bucket on loopback, served by moto, whose requests can be made to fail."""

import logging
import re
import socket
import threading
from contextlib import contextmanager
from io import BytesIO

from moto.core import DEFAULT_ACCOUNT_ID
from moto.s3.models import s3_backends
from moto.server import create_backend_app
from werkzeug import Request, Response
from werkzeug.serving import make_server

NAME = "bucket"
FAULTS = ("403", "503", "cut")
_CODES = {"403": "AccessDenied", "503": "SlowDown"}


class Bucket:
    """`requests` holds each request as its verb and key, such as `LIST runs/records/`."""

    def __init__(self):
        logging.getLogger("werkzeug").setLevel(logging.CRITICAL)
        self._moto, self._backend = create_backend_app("s3"), s3_backends[DEFAULT_ACCOUNT_ID]["aws"]
        self._backend.create_bucket(NAME, "us-east-1")
        self._one_at_a_time, self._fault = threading.Lock(), None
        self.requests, self.failed = [], []
        self.server = make_server("127.0.0.1", 0, self._answer, threaded=True)
        self.endpoint = f"http://127.0.0.1:{self.server.port}"

    @contextmanager
    def failing(self, fault, pattern):
        """Meanwhile each request that matches fails. A cut one is carried out, and its answer is lost."""
        self._fault, self.failed = (fault, re.compile(pattern)), []
        try:
            yield
        finally:
            self._fault = None

    def objects(self, prefix=""):
        keys = self._backend.get_bucket(NAME).keys
        return {key: keys[key].value for key in list(keys) if key.startswith(prefix)}

    def fill(self, objects):
        """With these and nothing else."""
        self._backend.get_bucket(NAME).keys.clear()
        for key, content in objects.items():
            self._backend.put_object(NAME, key, content)
        self.requests.clear()

    def download(self, prefix, folder):
        for key, content in self.objects(f"{prefix}/").items():
            if not key.endswith("/"):
                file = folder / key.removeprefix(f"{prefix}/")
                file.parent.mkdir(parents=True, exist_ok=True)
                file.write_bytes(content)
        return folder

    def _answer(self, environ, start_response):
        request = Request(environ)
        body = request.get_data()
        asked = _described(request, body)
        self.requests.append(asked)
        fault = self._fault[0] if self._fault and self._fault[1].match(asked) else None
        if fault:
            self.failed.append(asked)
        if fault in _CODES:
            refusal = f"<Error><Code>{_CODES[fault]}</Code><Message>{_CODES[fault]}</Message></Error>"
            return Response(refusal, int(fault))(environ, start_response)
        with self._one_at_a_time:
            response = Response.from_app(self._moto, {**environ, "wsgi.input": BytesIO(body)}, buffered=True)
        if fault:
            return _cut(response, asked, environ, start_response)
        return response(environ, start_response)


def _described(request, body):
    key = request.path.removeprefix(f"/{NAME}").removeprefix("/")
    if "prefix" in request.args:
        return f"LIST {request.args['prefix']}"
    if "delete" in request.args:
        return "DELETE " + re.search("<Key>(.*?)</Key>", body.decode())[1]
    return f"{'COPY' if 'x-amz-copy-source' in request.headers else request.method} {key}"


def _cut(response, asked, environ, start_response):
    """Of a file, the first half still arrives."""
    if asked.startswith("GET"):
        start_response(response.status, list(response.headers))
        yield response.data[: len(response.data) // 2]
    environ["werkzeug.socket"].shutdown(socket.SHUT_RDWR)
    raise ConnectionError
