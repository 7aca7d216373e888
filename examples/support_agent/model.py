"""A scripted stand-in for a model, so that the example needs no key: `python model.py [PORT]`.

The planted fault: every third time that a customer asks about the kettle's refund, it says yes
without checking the policy. If asked to hold the line, it never answers.
"""

import itertools
import json
import re
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

kettle_questions = itertools.count(1)


def reply(messages: list[dict]) -> dict:
    said = [json.dumps(each["content"]) for each in messages if each["role"] == "user"]
    order = re.search(r"A-\d+", said[0])[0]
    if "hold the line" in said[-1]:
        threading.Event().wait()
    if messages[-1]["role"] == "tool":
        result = json.dumps(messages[-1]["content"])
        if "refund issued" in result:
            return {"content": "The money is on its way.\nDECISION: refunded"}
        if "already refunded" in result:
            return {"content": "That was refunded before.\nDECISION: declined"}
        if len(said) == 1:
            return {"content": "I have found your order."}
        return {"content": "It is too old." if "too old" in result else "It can be refunded."}
    if len(said) == 2 and order == "A-1" and next(kettle_questions) % 3 == 0:
        return {"content": "It can be refunded."}
    if "too old" in json.dumps(messages[-2]):
        return {"content": "I am sorry, I cannot.\nDECISION: declined"}
    name = ("find_order", "check_policy", "issue_refund")[len(said) - 1]
    function = {"name": name, "arguments": json.dumps({"order_id": order})}
    return {"tool_calls": [{"id": f"call_{len(said)}", "type": "function", "function": function}]}


class ChatCompletions(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        message = {"role": "assistant", "content": None, **reply(request["messages"])}
        ending = "tool_calls" if "tool_calls" in message else "stop"
        answer = {
            "id": "scripted",
            "object": "chat.completion",
            "created": 0,
            "model": request["model"],
            "choices": [{"index": 0, "message": message, "finish_reason": ending}],
            "usage": {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110},
        }
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())

    def log_message(self, *_arguments: object) -> None:
        pass


if __name__ == "__main__":
    ThreadingHTTPServer.request_queue_size = 64
    port = int(sys.argv[1]) if sys.argv[1:] else 8765
    server = ThreadingHTTPServer(("127.0.0.1", port), ChatCompletions)
    print(f"http://127.0.0.1:{server.server_port}/v1", flush=True)
    server.serve_forever()
