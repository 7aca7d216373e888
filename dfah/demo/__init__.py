"""Scripted agents that need no model and no network."""

from dfah.demo._toy import make_toy_agent
from dfah.demo._triage import triage_agent, triage_suite

toy_agent, toy_suite, _, toy_agent_calls, toy_tool_calls = make_toy_agent()

__all__ = [
    "make_toy_agent",
    "toy_agent",
    "toy_agent_calls",
    "toy_suite",
    "toy_tool_calls",
    "triage_agent",
    "triage_suite",
]
