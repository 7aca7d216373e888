"""Loopback servers that only listen: an OTLP collector, and a proxy that lets nothing out."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest


class _Listener:
    """Keeps (path, body) of each request."""

    status = 200

    def __init__(self):
        self.requests = []
        self.may_answer = threading.Event()
        self.may_answer.set()
        self._http = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._http.listener = self
        self.url = f"http://127.0.0.1:{self._http.server_port}"

    def __enter__(self):
        threading.Thread(target=self._http.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_error):
        self.may_answer.set()
        self._http.shutdown()
        self._http.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        listener = self.server.listener
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        listener.requests.append((self.path, body))
        listener.may_answer.wait()
        self.send_response(listener.status)
        self.send_header("Content-Length", "0")
        self.end_headers()

    do_CONNECT = do_GET = do_POST

    def log_message(self, *_arguments):
        pass


class ProxyThatRefuses(_Listener):
    """With its environment, a request for any host but this one ends up here."""

    status = 403

    @property
    def environment(self):
        settings = {"http_proxy": self.url, "https_proxy": self.url, "no_proxy": "127.0.0.1"}
        return settings | {name.upper(): value for name, value in settings.items()}


class OtlpCollector(_Listener):
    @property
    def environment(self):
        return {"OTEL_EXPORTER_OTLP_ENDPOINT": self.url}

    def bodies(self, signal):
        return [body for path, body in list(self.requests) if path == f"/v1/{signal}"]

    def spans(self, name=""):
        return [
            span
            for body in self.bodies("traces")
            for resource in ExportTraceServiceRequest.FromString(body).resource_spans
            for scope in resource.scope_spans
            for span in scope.spans
            if span.name.startswith(name)
        ]

    def points(self, name):
        """The latest data points of a metric, from each process that reports it."""
        latest = {}
        for body in self.bodies("metrics"):
            for resource in ExportMetricsServiceRequest.FromString(body).resource_metrics:
                process = attributes_of(resource.resource)["service.instance.id"]
                for metric in (each for scope in resource.scope_metrics for each in scope.metrics):
                    if metric.name == name:
                        latest[process] = getattr(metric, metric.WhichOneof("data")).data_points
        return [point for points in latest.values() for point in points]


def attributes_of(message):
    return {
        pair.key: getattr(pair.value, pair.value.WhichOneof("value")) for pair in message.attributes
    }
