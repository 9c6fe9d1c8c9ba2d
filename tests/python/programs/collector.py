"""An OTLP/HTTP receiver on loopback, which decodes with the official message definitions.

It prints its port, and then a line of JSON for each request. Its argument is a JSON object:

answers  its first answers, in turn: objects of `status`, `headers`, `message` and `rejected`; or "hang up";
         or "hang". With `retry_at`, `Retry-After` is the date so many seconds on. With `page`, that
         HTML is the body. Later requests succeed.
then     what to answer in place of success
tls      the files of its certificate, of its key, and of the authority that must have signed the client's
"""

import email.utils
import gzip
import json
import ssl
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from google.protobuf.message import Message
from opentelemetry.proto.collector.logs.v1 import logs_service_pb2 as logs
from opentelemetry.proto.collector.metrics.v1 import metrics_service_pb2 as metrics
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2 as traces
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.proto.trace.v1.trace_pb2 import Status

SIGNALS = {
    "traces": (traces.ExportTraceServiceRequest, traces.ExportTraceServiceResponse, "rejected_spans"),
    "logs": (logs.ExportLogsServiceRequest, logs.ExportLogsServiceResponse, "rejected_log_records"),
    "metrics": (
        metrics.ExportMetricsServiceRequest,
        metrics.ExportMetricsServiceResponse,
        "rejected_data_points",
    ),
}
PLAN = json.loads(sys.argv[1])
LOCK = threading.Lock()


def plain(value):
    """Numbers stay numbers, ids are in hex, and attributes are objects."""
    if isinstance(value, AnyValue):
        kind = value.WhichOneof("value")
        held = kind and getattr(value, kind)
        return plain(held.values if kind in ("array_value", "kvlist_value") else held)
    if isinstance(value, Message):
        return {field.name: plain(member) for field, member in value.ListFields()}
    if isinstance(value, bytes):
        return value.hex()
    if value is None or isinstance(value, str | int | float):
        return value
    if value and isinstance(value[0], KeyValue):
        assert len({pair.key for pair in value}) == len(value), "a key is repeated"
        return {pair.key: plain(pair.value) for pair in value}
    return [plain(element) for element in value]


def decode(signal, body):
    request = SIGNALS[signal][0].FromString(body)
    size = request.ByteSize()
    request.DiscardUnknownFields()
    assert request.ByteSize() == size, "a field is unknown, or of the wrong type"
    [[of_resource]] = plain(request).values()
    resource = of_resource.pop("resource")
    [[of_scope]] = of_resource.values()
    scope = of_scope.pop("scope")
    [items] = of_scope.values()
    return {"resource": resource["attributes"], "scope": scope, "items": items}


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if self.headers["Content-Encoding"] == "gzip":
            body = gzip.decompress(body)
        assert self.headers["Content-Type"] == "application/x-protobuf"
        signal = next(name for name in SIGNALS if name in self.path)
        headers = {name.lower(): value for name, value in self.headers.items()}
        with LOCK:
            answer = PLAN["answers"].pop(0) if PLAN.get("answers") else PLAN.get("then", {})
            about = {"signal": signal, "path": self.path, "headers": headers, "time": time.time()}
            print(json.dumps(about | {"is_accepted": answer == {}} | decode(signal, body)), flush=True)
        if answer == "hang":
            threading.Event().wait()
        elif answer == "hang up":
            self.close_connection = True
        else:
            self.answer(signal, **answer)

    def answer(self, signal, status=200, headers=(), message="", rejected=0, retry_at=None, page=""):
        _, response, count = SIGNALS[signal]
        if status != 200:
            # google.rpc.Status has its message in the same field.
            reply = Status(message=message)
        else:
            reply = response(partial_success={count: rejected, "error_message": message} if message else None)
        body = page.encode() or reply.SerializeToString()
        self.send_response(status)
        self.send_header("Content-Type", "text/html" if page else "application/x-protobuf")
        if retry_at:
            self.send_header("Retry-After", email.utils.formatdate(time.time() + retry_at, usegmt=True))
        for name, value in dict(headers, **{"Content-Length": len(body)}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)


server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
if "tls" in PLAN:
    certificate, key, authority = PLAN["tls"]
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    context.load_verify_locations(authority)
    context.verify_mode = ssl.CERT_REQUIRED
    server.socket = context.wrap_socket(server.socket, server_side=True)
print(server.server_port, flush=True)
server.serve_forever()
