"""Splits a stream of server-sent events, wherever the network cut it."""

from codecs import BOM_UTF8

_OTHER_FIELDS = (b"event:", b"id:", b"retry:", b":")


class EventStream:
    def __init__(self) -> None:
        self._unfinished: list[bytes] = []
        self._data: list[bytes] = []
        # Lines that are no field. Gemini writes an error that way, as plain JSON.
        self._loose: list[bytes] = []
        self._ended_in_return = False

    def feed(self, chunk: bytes) -> list[bytes]:
        """The data of each event that the chunk completes."""
        if not chunk:
            return []
        is_split_break = self._ended_in_return and chunk.startswith(b"\n")
        self._ended_in_return = chunk.endswith(b"\r")
        chunk = chunk[1:] if is_split_break else chunk
        lines = chunk.splitlines()
        rest = lines.pop() if lines and not chunk.endswith((b"\n", b"\r")) else b""
        if lines and self._unfinished:
            lines[0] = b"".join([*self._unfinished, lines[0]])
            self._unfinished.clear()
        if rest:
            self._unfinished.append(rest)
        events, data = [], self._data
        for line in lines:
            if line.startswith(b"data:"):
                data.append(line[5:])
            elif not line:
                if data:
                    events.append(b"\n".join(data))
                    data.clear()
            elif not line.startswith(_OTHER_FIELDS):
                if line.startswith(BOM_UTF8):
                    data += [line[8:]] if line.startswith(b"data:", 3) else []
                else:
                    self._loose.append(line)
        return events

    def close(self) -> list[bytes]:
        """What no blank line ended. It may have been cut in the middle."""
        self._ended_in_return = False
        return self.feed(b"\n\n") + ([b"\n".join(self._loose)] if self._loose else [])


def is_event_stream(body: bytes) -> bool:
    return body[:64].lstrip().startswith((b"data:", *_OTHER_FIELDS))
