"""The CPU time and the peak memory of `dfah import`, on logs whose repeats lie far apart."""

import argparse
import json
import os
import subprocess
import sys
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory
from typing import Any

REPLAYS = 4
_Record = Callable[[int, int, Random], dict[str, Any]]


def _turns(random: Random) -> Iterator[tuple[str, str, str]]:
    for number in range(random.randint(4, 10)):
        yield f"call-{number}", f"tool_{random.randrange(12)}", random.randbytes(700).hex()


def tau_bench(case: int, replay: int, random: Random) -> dict[str, Any]:
    messages: list[dict[str, Any]] = [{"role": "user", "content": "policy " * 1000}]
    for call_id, name, result in _turns(random):
        call = {"id": call_id, "type": "function", "function": {"name": name, "arguments": "{}"}}
        messages.append({"role": "assistant", "content": None, "tool_calls": [call]})
        messages.append({"role": "tool", "tool_call_id": call_id, "content": result})
    return {"task_id": case, "trial": replay, "reward": random.randrange(2), "traj": messages}


def tau2_bench(case: int, replay: int, random: Random) -> dict[str, Any]:
    messages: list[dict[str, Any]] = [{"role": "user", "content": "policy " * 1000}]
    for call_id, name, result in _turns(random):
        call = {"id": call_id, "name": name, "arguments": {}, "requestor": "assistant"}
        messages.append({"role": "assistant", "content": None, "tool_calls": [call]})
        messages.append({"role": "tool", "id": call_id, "content": result})
    reward = {"reward": random.randrange(2)}
    return {"task_id": case, "trial": replay, "reward_info": reward, "messages": messages}


def inspect(case: int, replay: int, random: Random) -> dict[str, Any]:
    messages: list[dict[str, Any]] = [{"role": "user", "content": "policy " * 1000}]
    for call_id, name, result in _turns(random):
        call = {"id": call_id, "function": name, "arguments": {}}
        messages.append({"role": "assistant", "content": "", "tool_calls": [call]})
        messages.append({"role": "tool", "tool_call_id": call_id, "content": result})
    scores = {"match": {"value": random.choice("CI")}}
    return {"id": case, "epoch": replay + 1, "messages": messages, "scores": scores}


def with_messages(case: int, replay: int, random: Random) -> dict[str, Any]:
    messages = tau_bench(case, replay, random)["traj"]
    return {"case": case, "replay": replay, "decision": "approve", "messages": messages}


def names_only(case: int, replay: int, random: Random) -> dict[str, Any]:
    calls = [f"look_up_record_{random.randrange(12)}" for _ in range(random.randint(4, 10))]
    return {"case": f"case-{case}", "replay": replay, "decision": "approve", "calls": calls}


_INSPECT_HEADER = '{"status": "success", "eval": {"task": "t"}'
# What stands before, between and after the records of each kind of log. None is an archive.
KINDS: dict[str, tuple[_Record, tuple[str, str, str] | None]] = {
    "tau_bench": (tau_bench, ("[", ",", "]")),
    "tau2_bench": (tau2_bench, ('{"info": {}, "tasks": [], "simulations": [', ",", "]}")),
    "inspect_eval": (inspect, None),
    "inspect_json": (inspect, (_INSPECT_HEADER + ', "samples": [', ",", "]}")),
    "with_messages": (with_messages, ("", "\n", "\n")),
    "names_only": (names_only, ("", "\n", "\n")),
}


def _texts(record: _Record, size: int) -> Iterator[str]:
    random = Random(0)
    typical = sum(len(json.dumps(record(10**5, 0, random))) for _ in range(1000)) / 1000
    for replay in range(REPLAYS):
        for case in range(round(size / typical / REPLAYS)):
            yield json.dumps(record(case, replay, random))


def _write(path: Path, kind: str, size: int) -> None:
    record, frame = KINDS[kind]
    if frame is None:
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr("header.json", _INSPECT_HEADER + "}")
            for number, text in enumerate(_texts(record, size)):
                archive.writestr(f"samples/{number}_epoch_1.json", text)
        return
    start, between, end = frame
    with path.open("w") as file:
        for number, text in enumerate(_texts(record, size)):
            file.write((between if number else start) + text)
        file.write(end)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=1000)
    parser.add_argument("--kind", choices=KINDS, action="append")
    options = parser.parse_args()
    for kind in options.kind or KINDS:
        with TemporaryDirectory() as folder:
            _write(log := Path(folder, "log"), kind, options.megabytes * 10**6)
            command = [sys.executable, "-m", "dfah", "import", str(log), "--out", f"{folder}/run"]
            child = subprocess.Popen(command)
            _, status, usage = os.wait4(child.pid, 0)
            if status:
                sys.exit(f"the import of {kind} failed")
            size, seconds = log.stat().st_size / 1e6, usage.ru_utime + usage.ru_stime
            peak = usage.ru_maxrss * 1024 / 1e6
            print(f"{kind}: {size:.0f} MB in {seconds:.0f} CPU s, peak {peak:.0f} MB", flush=True)


if __name__ == "__main__":
    main()
