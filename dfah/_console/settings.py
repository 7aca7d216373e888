"""What an operator decides about a console."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ConsoleSettings:
    # Transcripts hold prompts, arguments and results, which evidence never does.
    serves_transcripts: bool = False
