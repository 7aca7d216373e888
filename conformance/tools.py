"""The agent's instructions and tools. The tools log what they did, apart from any tracing."""

import time

INSTRUCTIONS = "You triage payment alerts. End with DECISION: escalate or DECISION: dismiss."
LOG = []


class HistoryError(Exception):
    pass


def _logged(name, arguments, result):
    LOG.append({"name": name, "arguments": arguments, "result": result})
    return result


def get_profile(customer_id: str) -> str:
    """Describe a customer.

    Args:
        customer_id: The customer's id.
    """
    time.sleep(0.05)  # It is asked for first, and finishes last where calls run side by side.
    return _logged("get_profile", {"customer_id": customer_id}, "Retail customer for 9 years")


def screen(name: str) -> dict:
    """Screen a name against the sanctions list.

    Args:
        name: The payee's name.
    """
    return _logged("screen", {"name": name}, {"match": False, "score": 0.25})


def get_history(customer_id: str, days: int) -> dict:
    """Count a customer's recent payments.

    Args:
        customer_id: The customer's id.
        days: How far to look back.
    """
    arguments = {"customer_id": customer_id, "days": days}
    if days > 30:
        LOG.append({"name": "get_history", "arguments": arguments, "failed": True})
        raise HistoryError("at most 30 days are kept")
    return _logged("get_history", arguments, {"payments": 4})


TOOLS = [get_profile, screen, get_history]
BY_NAME = {tool.__name__: tool for tool in TOOLS}


def schema_of(tool):
    """For the clients that take JSON Schema and not a function."""
    types = {str: "string", int: "integer"}
    given = {name: kind for name, kind in tool.__annotations__.items() if name != "return"}
    properties = {name: {"type": types[kind]} for name, kind in given.items()}
    return {"type": "object", "properties": properties, "required": list(given)}
