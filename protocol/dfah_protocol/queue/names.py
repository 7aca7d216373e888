"""What the stream, its subjects and its consumers are called in NATS."""

STREAM = "DFAH"


def ticket_subject(route: str) -> str:
    return f"dfah.tickets.{route}"


def consumer_name(route: str) -> str:
    return f"build-{route}"


def opened_subject(route: str) -> str:
    return f"dfah.opened.{route}"
