"""The tools of the programs beside it. None of them knows of dfah."""

PROMPT = "Look the payment up, screen its payee, and end with DECISION: pay or DECISION: hold."


def lookup(payment: str) -> dict:
    """Find a payment."""
    return {"payment": payment, "payee": "Acme"}


def screen(payee: str) -> dict:
    """Check a payee against the list."""
    return {"listed": False}


TOOLS = {"lookup": lookup, "screen": screen}
SCHEMAS = {
    name: {"type": "object", "properties": {argument: {"type": "string"}}}
    for name, argument in [("lookup", "payment"), ("screen", "payee")]
}
