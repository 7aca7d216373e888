"""A scripted turn in each provider's format: whole, and as the events of a stream."""

import json

from conformance.conversation import REGISTRY_RESULT, TOKENS

MODEL = "scripted"
_INPUT, _OUTPUT, _CACHED, _REASONING = TOKENS


def _halves(text):
    return text[: len(text) // 2], text[len(text) // 2 :]


def chat_completions(turn, number):
    head = {"id": f"chatcmpl-{number}", "created": 1, "model": MODEL}
    usage = {
        "prompt_tokens": _INPUT,
        "completion_tokens": _OUTPUT,
        "total_tokens": _INPUT + _OUTPUT,
        "prompt_tokens_details": {"cached_tokens": _CACHED},
        "completion_tokens_details": {"reasoning_tokens": _REASONING},
    }
    message, deltas = {"role": "assistant", "content": turn.text or None}, [{"role": "assistant"}]
    deltas += [{"content": half} for half in _halves(turn.text) if half]
    for index, call in enumerate(turn.calls):
        arguments = json.dumps(call.arguments)
        named = {"id": call.id, "type": "function"}
        whole = {**named, "function": {"name": call.name, "arguments": arguments}}
        message.setdefault("tool_calls", []).append(whole)
        pieces = [{**named, "function": {"name": call.name, "arguments": ""}}]
        pieces += [{"function": {"arguments": half}} for half in _halves(arguments)]
        deltas += [{"tool_calls": [{"index": index, **piece}]} for piece in pieces]
    end = {"index": 0, "finish_reason": "tool_calls" if turn.calls else "stop"}
    choices = [{"index": 0, "delta": delta, "finish_reason": None} for delta in deltas]
    chunk = {**head, "object": "chat.completion.chunk"}
    events = [{**chunk, "choices": [choice]} for choice in (*choices, {**end, "delta": {}})]
    events += [{**chunk, "choices": [], "usage": usage}, "[DONE]"]
    answer = {"choices": [{**end, "message": message}], "usage": usage}
    return {**head, "object": "chat.completion", **answer}, events


def _response_item(call):
    item = {"id": call.id, "type": call.hosted_as, "status": "completed"}
    if call.hosted_as == "web_search_call":
        return {**item, "action": {"type": "search", **call.arguments}}
    item |= {"name": call.name, "arguments": json.dumps(call.arguments)}
    if call.hosted_as == "mcp_call":
        return {**item, "server_label": "registry", "output": REGISTRY_RESULT}
    return {**item, "type": "function_call", "id": f"fc_{call.id}", "call_id": call.id}


def responses(turn, number):
    items = [{"type": "reasoning", "id": f"rs_{number}", "summary": []}]
    items += [_response_item(call) for call in turn.calls if call.hosted_as]
    if turn.text:
        content = [{"type": "output_text", "text": turn.text, "annotations": []}]
        said = {"role": "assistant", "status": "completed", "content": content}
        items.append({"type": "message", "id": f"msg_{number}", **said})
    items += [_response_item(call) for call in turn.calls if not call.hosted_as]
    usage = {
        "input_tokens": _INPUT,
        "output_tokens": _OUTPUT,
        "total_tokens": _INPUT + _OUTPUT,
        "input_tokens_details": {"cached_tokens": _CACHED, "cache_write_tokens": 0},
        "output_tokens_details": {"reasoning_tokens": _REASONING},
    }
    head = {"id": f"resp_{number}", "object": "response", "created_at": 1, "model": MODEL}
    head |= {"parallel_tool_calls": True, "tool_choice": "auto", "tools": []}
    whole = {**head, "status": "completed", "output": items, "usage": usage}
    steps = [("created", {"response": {**head, "status": "in_progress", "output": []}})]
    for index, item in enumerate(items):
        steps += [(name, {"output_index": index, **step}) for name, step in _item_steps(item)]
    steps.append(("completed", {"response": whole}))
    return whole, [
        {"type": f"response.{name}", "sequence_number": at, **step}
        for at, (name, step) in enumerate(steps)
    ]


def _item_steps(item):
    empty = {"content": [], "arguments": "", "output": None}
    yield "output_item.added", {"item": item | {key: empty[key] for key in empty if key in item}}
    if item["type"] == "message":
        where, part = {"item_id": item["id"], "content_index": 0}, item["content"][0]
        yield "content_part.added", {**where, "part": {**part, "text": ""}}
        for half in _halves(part["text"]):
            yield "output_text.delta", {**where, "delta": half, "logprobs": []}
        yield "content_part.done", {**where, "part": part}
    elif "arguments" in item:
        name, where = f"{item['type']}_arguments", {"item_id": item["id"]}
        for half in _halves(item["arguments"]):
            yield f"{name}.delta", {**where, "delta": half}
        yield f"{name}.done", {**where, "arguments": item["arguments"]}
    yield "output_item.done", {"item": item}


def _tool_use(kind, call):
    halves = _halves(json.dumps(call.arguments))
    pieces = [{"type": "input_json_delta", "partial_json": half} for half in halves]
    use = {"type": kind, "id": call.id, "name": call.name, "input": call.arguments}
    return use, {"input": {}}, pieces


def anthropic_messages(turn, number):
    """Its input leaves out cached tokens, and it has no count of reasoning tokens."""
    usage = {
        "input_tokens": _INPUT - _CACHED,
        "cache_read_input_tokens": _CACHED,
        "cache_creation_input_tokens": 0,
        "output_tokens": _OUTPUT,
    }
    if searches := sum(bool(call.hosted_as) for call in turn.calls):
        usage["server_tool_use"] = {"web_search_requests": searches, "web_fetch_requests": 0}
    # Each block, what it starts as in a stream, and the pieces that follow.
    thought = {"type": "thinking", "thinking": "Perhaps\nDECISION: escalate", "signature": "c2ln"}
    thinking = [{"type": "thinking_delta", "thinking": thought["thinking"]}]
    blocks = [(thought, {"thinking": ""}, thinking)]
    for call in (call for call in turn.calls if call.hosted_as):
        found = {"type": "web_search_tool_result", "tool_use_id": call.id, "content": []}
        blocks += [_tool_use("server_tool_use", call), (found, {}, [])]
    if turn.text:
        pieces = [{"type": "text_delta", "text": half} for half in _halves(turn.text)]
        blocks.append(({"type": "text", "text": turn.text}, {"text": ""}, pieces))
    own = [_tool_use("tool_use", call) for call in turn.calls if not call.hosted_as]
    blocks += own
    head = {"id": f"msg_{number}", "type": "message", "role": "assistant", "model": MODEL}
    stop = {"stop_reason": "tool_use" if own else "end_turn", "stop_sequence": None}
    opening = {**head, "content": [], "usage": {**usage, "output_tokens": 1}}
    events = [{"type": "message_start", "message": opening}]
    for index, (block, empty, pieces) in enumerate(blocks):
        at = {"index": index}
        events.append({"type": "content_block_start", **at, "content_block": block | empty})
        events += [{"type": "content_block_delta", **at, "delta": piece} for piece in pieces]
        events.append({"type": "content_block_stop", **at})
    events += [{"type": "message_delta", "delta": stop, "usage": usage}, {"type": "message_stop"}]
    return {**head, **stop, "content": [block for block, *_ in blocks], "usage": usage}, events


def gemini(turn, number):
    """Its calls have no ids, and its count of output leaves out reasoning tokens."""
    usage = {
        "promptTokenCount": _INPUT,
        "cachedContentTokenCount": _CACHED,
        "candidatesTokenCount": _OUTPUT - _REASONING,
        "thoughtsTokenCount": _REASONING,
        "totalTokenCount": _INPUT + _OUTPUT,
    }

    def reply(parts, is_last=True):
        candidate = {"index": 0, "content": {"role": "model", "parts": parts}}
        head = {"modelVersion": MODEL, "responseId": f"r{number}"}
        if not is_last:
            return {**head, "candidates": [candidate]}
        return {
            **head,
            "candidates": [candidate | {"finishReason": "STOP"}],
            "usageMetadata": usage,
        }

    calls = [{"functionCall": {"name": call.name, "args": call.arguments}} for call in turn.calls]
    pieces = [[{"text": half}] for half in _halves(turn.text) if half] + ([calls] if calls else [])
    events = [reply(parts, parts is pieces[-1]) for parts in pieces]
    return reply([{"text": turn.text}] * bool(turn.text) + calls), events
