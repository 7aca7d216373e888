"""The instructions and the tools that the three example agents share."""

INSTRUCTIONS = (
    "You triage payment alerts. Look up the customer and screen the payee, "
    "then end with one line: DECISION: ESCALATE or DECISION: DISMISS."
)


def get_customer_profile(customer_id: str) -> str:
    """Describe a customer."""
    return f"{customer_id}: retail customer for 9 years, identity verified"


def check_sanctions(name: str) -> dict[str, str | bool]:
    """Screen a name against the sanctions list."""
    return {"name": name, "match": "Grimvale" in name}
