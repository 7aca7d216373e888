"""Sends spans to a real `dfah shadow serve` on one core, as fast as it takes them. Linux only.

    python benchmarks/shadow_intake.py [--seconds 60] [--encoding json] [--gzip] [--traces FILE.pb]

Windows close during the run, so assembly, freezing and submitting are part of what is measured.
"""

import argparse
import gzip
import json
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from pathlib import Path
from urllib.request import urlopen

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from prometheus_client.parser import text_string_to_metric_families

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
from support import traffic  # noqa: E402

SPANS_PER_REQUEST = 512
CONNECTIONS = 2
SAMPLES = 6


def template_spans(traces):
    """About a request's worth of whole traces."""
    if traces is None:
        calls = [(f"tool_{n}", {"id": n}, {"text": "a result " * 30}) for n in range(3)]
        one = traffic.run_spans(0, text="an alert " * 100, calls=calls, answer="DECISION: dismiss")
    else:
        request = ExportTraceServiceRequest.FromString(traces.read_bytes())
        one = [s for r in request.resource_spans for scope in r.scope_spans for s in scope.spans]
    spans = []
    for copy in range(max(1, SPANS_PER_REQUEST // len(one))):
        for source in one:
            spans.append(span := type(source)())
            span.CopyFrom(source)
            span.trace_id = b"STAMP..." + copy.to_bytes(2) + source.trace_id[:6]
    return spans


def send(port, spans, options, deadline):
    """Each request is the template with new trace ids."""
    is_json = options.encoding == "json"
    template = traffic.as_json(spans) if is_json else traffic.as_protobuf(spans)
    parts = template.split(b"STAMP...".hex().encode() if is_json else b"STAMP...")
    headers = {"Content-Type": "application/json" if is_json else "application/x-protobuf"}
    headers |= {"Content-Encoding": "gzip"} if options.gzip else {}
    connection = HTTPConnection("127.0.0.1", port)
    while time.monotonic() < deadline:
        stamp = os.urandom(8)
        body = (stamp.hex().encode() if is_json else stamp).join(parts)
        connection.request(
            "POST", "/v1/traces", gzip.compress(body, 1) if options.gzip else body, headers
        )
        response = connection.getresponse()
        if response.read() not in (b"", b"{}") or response.status != 200:
            raise RuntimeError(f"the receiver answered {response.status}")
    return len(template) // len(spans)


def scrape(port):
    with urlopen(f"http://127.0.0.1:{port}/metrics") as response:
        families = text_string_to_metric_families(response.read().decode())
    totals = {"at": time.monotonic()}
    for sample in (sample for family in families for sample in family.samples):
        totals[sample.name] = totals.get(sample.name, 0) + sample.value
    return totals


def start_receiver(folder, options):
    log, core = folder / "log", max(os.sched_getaffinity(0))
    command = [
        *(sys.executable, "-m", "dfah", "shadow", "serve", "--agent", "dfah.demo:triage_agent"),
        *("--store", folder / "store", "--port", 0, "--decisions", "escalate,dismiss"),
        *("--sample-rate", options.sample_rate, "--window-s", options.window_s, "--settle-s", 1),
    ]
    with log.open("w") as output:
        receiver = subprocess.Popen(
            list(map(str, command)),
            stderr=output,
            preexec_fn=lambda: os.sched_setaffinity(0, {core}),
        )
    while receiver.poll() is None:
        for line in log.read_text().splitlines(keepends=True):
            if "shadow_ready" in line and line.endswith("\n"):
                return receiver, json.loads(line)["port"], log
        time.sleep(0.1)
    sys.exit(log.read_text())


def measure(folder, options):
    spans = template_spans(options.traces)
    receiver, port, log = start_receiver(folder, options)
    try:
        scrapes, deadline = [scrape(port)], time.monotonic() + options.seconds
        with ThreadPoolExecutor(CONNECTIONS) as pool:
            senders = [
                pool.submit(send, port, spans, options, deadline) for _ in range(CONNECTIONS)
            ]
            for left in range(SAMPLES, 0, -1):
                time.sleep(max(0, deadline - time.monotonic()) / left)
                scrapes.append(scrape(port))
    finally:
        receiver.terminate()
        receiver.wait()
    grown = {name: scrapes[-1][name] - before for name, before in scrapes[0].items()}
    taken = grown["dfah_shadow_spans_total"]
    events = list(map(json.loads, log.read_text().splitlines()))
    return {
        "bytes_per_span": max(sender.result() for sender in senders),
        "spans": round(taken),
        "spans_per_s": round(taken / grown["at"]),
        "spans_per_cpu_s": round(taken / grown["process_cpu_seconds_total"]),
        "memory_mb": [round(each["process_resident_memory_bytes"] / 1e6) for each in scrapes],
        "cases_by_window": [each["cases"] for each in events if each["event"] == "window_closed"],
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--sample-rate", type=float, default=0.1)
    parser.add_argument("--window-s", type=int, default=10)
    parser.add_argument("--encoding", choices=["protobuf", "json"], default="protobuf")
    parser.add_argument("--gzip", action="store_true")
    parser.add_argument("--traces", type=Path, help="an OTLP protobuf file to send copies of")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        print(json.dumps(measure(Path(folder), options)))


if __name__ == "__main__":
    main()
