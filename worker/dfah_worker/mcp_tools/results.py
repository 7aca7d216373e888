"""Between an MCP result and the plain value that a model is shown or a recording holds."""

import json
from typing import Any

from dfah_protocol.canonical import content_hash

_FIELDS_OF_BLOCK = {
    "text": {"text"},
    "image": {"data", "mimeType"},
    "audio": {"data", "mimeType"},
    "resource": {"resource"},
    "resource_link": {"uri", "name"},
}


def shown_result(result: dict[str, Any]) -> Any:
    """Its text, or else its structured content. A failure keeps its flag."""
    text = "\n".join(map(_text_of, result.get("content", ())))
    structured = result.get("structuredContent")
    if result.get("isError"):
        return {"isError": True, "content": text or structured}
    return structured if structured is not None and not text else text


def _text_of(block: dict[str, Any]) -> str:
    inner = block.get("resource", block)
    if isinstance(text := inner.get("text"), str):
        return text
    if data := inner.get("data") or inner.get("blob"):
        # A tool's message takes only text. The hash keeps other bytes from being the same result.
        return f"[{inner.get('mimeType', block['type'])} not shown, {content_hash(data)[:16]}]"
    return json.dumps({key: value for key, value in block.items() if key != "_meta"})


def revived_result(recorded: Any, output_schema: Any, *, has_failed: bool) -> dict[str, Any]:
    """An MCP result from which a framework makes the value that its trace showed."""
    whole = recorded if isinstance(recorded, dict) else {}
    blocks, flags = _blocks_in(whole.get("content")), whole.keys() & {"isError", "is_error"}
    if blocks or (flags and blocks is not None):
        structured = whole.get("structuredContent", whole.get("structured_content"))
        has_failed |= any(whole[flag] for flag in flags)
        return {"content": blocks, "structuredContent": structured, "isError": has_failed}
    if blocks := _blocks_in([recorded]) or _blocks_in(recorded):
        texts = [_parsed(block.get("text")) for block in blocks]
        value = texts[0] if len(texts) == 1 else texts
    else:
        text = recorded if isinstance(recorded, str) else json.dumps(recorded, ensure_ascii=False)
        blocks, value = [{"type": "text", "text": text}], recorded
    structured = None if has_failed else _structured(value, output_schema)
    return {"content": blocks, "structuredContent": structured, "isError": has_failed}


def _blocks_in(value: Any) -> list[dict[str, Any]] | None:
    def is_block(each: Any) -> bool:
        fields = _FIELDS_OF_BLOCK.get(str(each.get("type"))) if isinstance(each, dict) else None
        return fields is not None and fields <= each.keys()

    return value if isinstance(value, list) and all(map(is_block, value)) else None


def _parsed(text: Any) -> Any:
    try:
        return json.loads(text)
    except (ValueError, TypeError, RecursionError):
        return text


def _structured(value: Any, output_schema: Any) -> Any:
    if not isinstance(output_schema, dict):
        return None
    properties = output_schema.get("properties", {})
    # The SDK's servers put anything but an object under this key, and frameworks take it out.
    if list(properties) == ["result"] and not (
        isinstance(value, dict) and list(value) == ["result"]
    ):
        if properties["result"].get("type") == "string" and not isinstance(value, str):
            value = json.dumps(value, ensure_ascii=False)
        return {"result": value}
    return value if isinstance(value, dict) else None
