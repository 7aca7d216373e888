"""A Chat Completions endpoint with a script in the place of a model: python scripted_model.py

Its habits are planted, so that the study has something to find:

- It asks for all the figures that it needs at once, unless it is told not to.
- It tries a failed call once more. A figure that it cannot get, it guesses.
- In code, it first imports an options library that is not there. It also uses the wrong seed for a
  simulation, and leaves the mean out of a parametric VaR.
- It miscopies one number in twenty, so that two runs of one agent differ by chance.
"""

import json
import random
import re
import sys
from collections import defaultdict
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from pathlib import Path

import desk
from questions import MEETING, QUESTIONS, Recall

KNOWN = {each.text: each for each in [*QUESTIONS, *MEETING] if not isinstance(each, str)}
DESK_SOURCE = Path(desk.__file__).read_text()
SLIPS, TRIES = 0.05, 2


@cache
def remembered(tool, arguments):
    return getattr(desk, tool)(**json.loads(arguments))


def guess(need, chance):
    true = remembered(need.tool, json.dumps(need.arguments))[need.field]
    return true * chance.choice([0.6, 0.8, 1.3, 1.7])


def results_in(messages):
    """For each call that was made, what it returned each time. None stands for a failure."""
    calls = {c["id"]: c["function"] for m in messages for c in m.get("tool_calls") or ()}
    results = defaultdict(list)
    for message in messages:
        if message["role"] == "tool":
            call, text = calls[message["tool_call_id"]], message["content"]
            results[call["name"], call["arguments"]].append(
                None if text.startswith("Error") else json.loads(text) or None
            )
    return results


def with_tools(needs, results):
    """The calls that it makes next, and the figures that it has."""
    calls, values = [], []
    for need in needs:
        tries = results[call := (need.tool, json.dumps(need.arguments))]
        values.append(tries[-1][need.field] if any(tries) else None)
        if not any(tries) and len(tries) < TRIES:
            calls.append(call)
    return calls, values


def with_code(needs, results):
    """As `with_tools`. It knows the formulas, so it writes out much of desk.py."""
    for tries in results.values():
        if tries[-1]:
            return [], tries[-1]
    source = DESK_SOURCE.replace("Random(seed)", "Random(0)")
    source = source.replace("NormalDist(fmean(returns), ", "NormalDist(0, ")
    wanted = ", ".join(f"{n.tool}(**{n.arguments})[{n.field!r}]" for n in needs)
    code = f"__file__ = 'analysis.py'\n{source}\nprint([{wanted}])"
    if needs[0].tool == "option" and not results:
        code = "import option_pricing_kit"
    return [("run_python", json.dumps({"code": code}))], []


def written(question, values):
    answer = question.answer(*values)
    if question.answer_type == "number":
        return f"ANSWER: {answer:.0f}" if answer > 1e5 else f"ANSWER: {answer:.5g}"
    return f"DECISION: {answer}" if question.answer_type == "label" else answer


def recalled(recall, messages):
    """It reads the earlier turn in the request, so it knows only what the agent sent again."""
    starts = [at for at, message in enumerate(messages) if message["role"] == "user"]
    at = starts[recall.turn - 1] if recall.fact else starts[recall.turn] - 1
    return messages[at]["content"]


def judged(episode):
    """It takes each sentence for a claim, and checks its numbers against the reference answer."""
    sentences = re.split(r"(?<=\.) ", episode["answer"])
    reference = str(episode.get("reference_answer", ""))
    has_results = any(call.get("result") for call in episode["tool_calls"])
    right = [sentence in reference for sentence in sentences]
    claims = [
        {"claim": sentence, "supported": has_results and is_right}
        for sentence, is_right in zip(sentences, right, strict=True)
    ]
    grades = {"correctness": 1 + round(4 * sum(right) / len(right)), "clarity": 4}
    return json.dumps({"claims": claims, "grades": grades})


class ScriptedModel(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, port):
        super().__init__(("127.0.0.1", port), Handler)
        # How often each request was answered. With the request's seed, that fixes every draw.
        self.answered = defaultdict(count)

    def reply(self, request):
        """Text, or the calls to make."""
        messages = request["messages"]
        asked_at = max(at for at, message in enumerate(messages) if message["role"] == "user")
        if request["model"] == "scripted-judge":
            return judged(json.loads(messages[asked_at]["content"]))
        question = KNOWN.get(messages[asked_at]["content"])
        if question is None:
            return "Noted."
        if isinstance(question, Recall):
            return recalled(question, messages)
        tools = [tool["function"]["name"] for tool in request.get("tools", ())]
        calls, values = [], [None] * len(question.needs)
        if tools:
            work = with_code if tools == ["run_python"] else with_tools
            calls, values = work(question.needs, results_in(messages[asked_at:]))
        if calls:
            return calls if request.get("parallel_tool_calls", True) else calls[:1]
        key = repr((request.get("seed"), question.text))
        chance = random.Random(f"{key} {next(self.answered[key])}")
        values = [
            guess(need, chance) if value is None or chance.random() < SLIPS else value
            for need, value in zip(question.needs, values, strict=True)
        ]
        return written(question, values)


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        asked = self.rfile.read(int(self.headers["Content-Length"]))
        request = json.loads(asked)
        reply = self.server.reply(request)
        message, finish = {"role": "assistant", "content": reply}, "stop"
        if isinstance(reply, list):
            turn = len(request["messages"])
            calls = [
                {"id": f"{turn}-{n}", "type": "function", "function": {"name": t, "arguments": a}}
                for n, (t, a) in enumerate(reply)
            ]
            message, finish = message | {"content": None, "tool_calls": calls}, "tool_calls"
        # A token is about four characters.
        usage = {"prompt_tokens": len(asked) // 4, "completion_tokens": len(str(reply)) // 4}
        choice = {"index": 0, "message": message, "finish_reason": finish}
        body = json.dumps({"model": request["model"], "choices": [choice], "usage": usage}).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


if __name__ == "__main__":
    ScriptedModel(int(sys.argv[1]) if sys.argv[1:] else 8321).serve_forever()
