"""The tool of the example agent."""

LISTED = {"Northwind Arms"}


def screen(name: str) -> str:
    """Check a name against the sanctions list."""
    return f"{name} is {'on' if name in LISTED else 'not on'} the sanctions list"
