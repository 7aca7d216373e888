"""An agent on Google's SDK, which runs the tools by itself. It streams if the question says so."""

import sys

from desk import PROMPT, TOOLS
from google import genai

question, client = sys.stdin.read(), genai.Client()
chat = client.chats.create(
    model="desk-1", config={"system_instruction": PROMPT, "tools": list(TOOLS.values())}
)
pieces = (
    chat.send_message_stream(question) if "stream" in question else [chat.send_message(question)]
)
print("".join(part.text or "" for piece in pieces for part in piece.parts or ()))
