"""Turns the figures into a table, with the level that each must not fall below."""

from collections.abc import Callable, Iterator

from benchmarks.peers import Figures

Results = dict[str, Figures]
# What was measured, the result, the target, and whether it is met.
_Row = tuple[str, str, str, bool | None]


def _ready_agent(results: Results) -> Iterator[_Row]:
    ours, sdk = results["ready_agent"]["cpu_ms"], results["ready_agent"]["sdk_cpu_ms"]
    measured = f"{ours:.2f} ms against {sdk:.2f} ms, {ours / sdk:.2f}×"
    label = "Ready agent: CPU for an episode, against a plain loop on the OpenAI SDK"
    yield label, measured, "0.6×", ours <= 0.6 * sdk
    theirs = results["inspect_ai_model"]["cpu_ms"]
    measured = f"{theirs:.1f} ms, {theirs / ours:.0f}× the ready agent's"
    yield "Inspect AI 0.3.298 on the same model: CPU for an episode", measured, "", None


def _model_slots(results: Results) -> Iterator[_Row]:
    for slots, delay_s in ((512, 0.5), (2048, 2)):
        if run := results.get(f"model_{slots}_slots"):
            label = f"Ready agent, a {delay_s} s model at {slots:,} slots"
            measured = f"{run['share']:.1%} of the ideal rate, {run['rate']:,.0f} episodes/s"
            yield label, f"{measured}, {run['peak_mb']:.0f} MB", "90%", run["share"] >= 0.9


def _traced(results: Results) -> Iterator[_Row]:
    for name, label in (("pydantic_ai", "Pydantic AI"), ("langgraph", "LangGraph")):
        added, alone = (results["traced"][f"{name}_{kind}_ms"] for kind in ("added", "alone"))
        measured = f"{added:.2f} ms on top of {alone:.1f} ms"
        yield f"Our CPU for a traced episode of {label}", measured, "1 ms", added <= 1


def _peers(results: Results) -> Iterator[_Row]:
    for name, label in (("dfah_bench", "dfah-bench 0.1.3"), ("inspect_ai", "Inspect AI 0.3.298")):
        if peer := results.get(name):
            measured = f"{peer['rate']:,.0f} episodes/s, {peer['peak_mb']:.0f} MB"
            yield f"{label}, 3,000 episodes", measured, "", None
    yield "Bare JetStream loop", f"{results['bare_jetstream']['rate']:,.0f} messages/s", "", None


def _throughput(results: Results) -> Iterator[_Row]:
    for name, label, target in (
        ("one_process", "`run --concurrency 256`, 30,000 episodes", 50),
        ("two_workers", "The same with `--workers 2`", 65),
    ):
        ours = results[name]
        times = ours["rate"] / results["dfah_bench"]["rate"]
        measured = f"{ours['rate']:,.0f} episodes/s, {times:.1f}×, {ours['cpu_ms']:.2f} ms CPU each"
        yield label, measured, f"{target}×", times >= target
    for flag in ("version", "help"):
        ours_s, theirs_s = results["one_process"][f"{flag}_s"], results["dfah_bench"][f"{flag}_s"]
        measured = f"{ours_s:.3f} s against {theirs_s:.3f} s"
        yield f"`dfah --{flag}`", measured, "a quarter", 4 * ours_s <= theirs_s


def _slow_agent(results: Results) -> Iterator[_Row]:
    for slots, target in ((64, 0.9), (512, 0.88)):
        share = results["slow_agent"][f"share_{slots}"]
        label = f"A 200 ms agent at {slots} slots"
        yield label, f"{share:.1%} of the ideal rate", f"{target:.0%}", share >= target


def _open_runs(results: Results) -> Iterator[_Row]:
    run = results["open_runs"]
    for runs, target in ((30, 0.9), (200, 0.85)):
        share, label = run[f"directory_{runs}"], f"64 slots, a 2 s agent, {runs} open runs"
        measured = f"{share:.1%} of the slots busy"
        yield f"{label}, a directory 50 ms away", measured, f"{target:.0%}", share >= target
        yield "The same on MinIO", f"{run[f'minio_{runs}']:.1%}", "", None
    requests = run["requests_200"]
    yield "Bucket requests for an episode, 200 open runs", f"{requests:.2f}", "4", requests <= 4
    measured = f"{run['shared_200']:.1%} of the slots busy"
    yield "Two coordinators, 200 open runs", measured, "", None


def _listing(results: Results) -> Iterator[_Row]:
    seconds, cpu_s = results["listing"]["distant_s"], results["listing"]["directory_cpu_s"]
    yield "`dfah runs`, 40 runs 50 ms away", f"{seconds:.2f} s", "1 s", seconds <= 1
    yield "`dfah runs`, 3,000 runs in a directory", f"{cpu_s:.2f} s of CPU", "2 s", cpu_s <= 2


def _ten_million(results: Results) -> Iterator[_Row]:
    run = results["ten_million"]
    label = "Ten million episodes of 333,334 cases: the largest process"
    yield label, f"{run['peak_mb']:.0f} MB", "500 MB", run["peak_mb"] <= 500
    share = run["slowest_tenth"]
    measured = f"{run['rate']:,.0f} episodes/s; the slowest tenth at {share:.0%} of the median one"
    yield "Its rate", measured, "85%", share >= 0.85


def _million(results: Results) -> Iterator[_Row]:
    run = results["million"]
    share = run["rate"] / run["tenth_rate"]
    measured = f"{run['rate']:,.0f} episodes/s, {share:.0%} of the rate at 100,000"
    yield "A million episodes", measured, "85%", share >= 0.85
    yield "Its largest process", f"{run['peak_mb']:.0f} MB", "500 MB", run["peak_mb"] < 500
    early, late = run["worker_early_mb"], run["worker_late_mb"]
    measured = f"{early:.0f} MB at 10%, {late:.0f} MB at 99%"
    yield "A worker's memory", measured, "flat, within 5%", late <= 1.05 * early
    measured = (
        f"{run['evidence_bytes']:.0f} bytes an episode, and {run['claim_bytes']:.0f} of claim"
    )
    yield "Stored evidence", measured, "500 bytes", run["evidence_bytes"] <= 500
    times = run["analyze_rate"] / results["dfah_bench"]["analyze_rate"]
    measured = f"{run['analyze_rate']:,.0f} episodes/s, {times:.0f}×, {run['analyze_mb']:.0f} MB"
    is_met = times >= 75 and run["analyze_mb"] < 500
    yield "`analyze`, with verification", measured, "75×, 500 MB", is_met


def _resume(results: Results) -> Iterator[_Row]:
    seconds = results["resume"]["first_result_s"]
    yield "Resuming a million at 99%", f"first result after {seconds:.0f} s", "30 s", seconds <= 30


def _minio(results: Results) -> Iterator[_Row]:
    run = results["minio"]
    measured = (
        f"{run['rate']:,.0f} episodes/s; {run['put']:.2f} writes, {run['get']:.2f} reads and "
        f"{run['list']:.2f} lists an episode"
    )
    yield "MinIO, 256 slots", measured, "1.2 writes", run["put"] <= 1.2
    measured = (
        f"coordinator {run['coordinator_cpu_ms']:.2f} ms CPU and {run['coordinator_requests']:.2f} "
        f"requests, MinIO {run['minio_cpu_ms']:.1f} ms CPU"
    )
    yield "An episode of that run", measured, "", None


def _many_workers(results: Results) -> Iterator[_Row]:
    run = results["many_workers"]
    measured = f"{run['share']:.0%} of the ideal rate; coordinator {run['coordinator_mb']:.0f} MB"
    yield f"32 workers, {run['slots']:,} slots, a 4 s agent", measured, "", None
    measured = (
        f"coordinator {run['coordinator_cpu_ms']:.2f} ms CPU, NATS {run['nats_cpu_ms']:.2f} ms"
    )
    yield "An episode of that run", measured, "", None


def _two_coordinators(results: Results) -> Iterator[_Row]:
    alone, shared = (results["two_coordinators"][f"{kind}_ms"] for kind in ("alone", "shared"))
    measured = f"{shared:.3f} ms, against {alone:.3f} ms for one alone"
    yield "CPU of the busier of two coordinators, for an episode", measured, "", None


_SECTIONS: tuple[Callable[[Results], Iterator[_Row]], ...] = (
    _ready_agent,
    _model_slots,
    _traced,
    _peers,
    _throughput,
    _slow_agent,
    _open_runs,
    _listing,
    _million,
    _ten_million,
    _resume,
    _minio,
    _many_workers,
    _two_coordinators,
)


def table(results: Results) -> str:
    """Rows whose parts were not run are left out."""
    lines = ["| Measurement | Result | Target |", "|---|---|---|"]
    for section in _SECTIONS:
        try:
            for label, measured, target, is_met in section(results):
                verdict = {None: "", True: ": met", False: ": **missed**"}[is_met]
                lines.append(f"| {label} | {measured} | {target}{verdict} |")
        except KeyError:
            continue
    return "\n".join(lines)
