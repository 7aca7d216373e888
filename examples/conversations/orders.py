"""The instructions and tools of a small support agent."""

INSTRUCTIONS = (
    "You help with orders. Look an order up before you discuss it, and read the policy before "
    "you discuss a refund. End each answer with `DECISION: refund` or `DECISION: decline`."
)


def get_order(order_id: str) -> dict[str, str]:
    """Look up an order."""
    return {"order_id": order_id, "item": "kettle", "delivered": "9 days ago"}


def get_policy() -> str:
    """Read the refund policy."""
    return "Faulty goods are refunded within 30 days."
