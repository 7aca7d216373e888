"""What the scripted model says, turn by turn, in each episode."""

from dataclasses import dataclass

ALERT = "Check the payment from C-200 to Müller GmbH."
ANSWER = "Nothing is amiss.\nDECISION: dismiss"
# Input (cached included), output (reasoning included), cached input and reasoning, of each turn.
TOKENS = (1000, 90, 400, 30)


@dataclass(frozen=True)
class Call:
    id: str
    name: str
    arguments: dict
    # Set where the provider runs the call itself: the type of its item in the Responses API.
    hosted_as: str | None = None


@dataclass(frozen=True)
class Turn:
    text: str = ""
    calls: tuple[Call, ...] = ()


@dataclass(frozen=True)
class Episode:
    turns: tuple[Turn, ...]
    is_streamed: bool = False


PROFILE = Call("call_1", "get_profile", {"customer_id": "C-200"})
SCREEN = Call("call_2", "screen", {"name": "Müller GmbH"})
TOO_FAR_BACK = Call("call_3", "get_history", {"customer_id": "C-200", "days": 90})
HISTORY = Call("call_4", "get_history", {"customer_id": "C-200", "days": 30})
SEARCH = Call("ws_1", "web_search", {"query": "Müller GmbH sanctions"}, "web_search_call")
REGISTRY = Call("mcp_1", "look_up_company", {"name": "Müller GmbH"}, "mcp_call")
REGISTRY_RESULT = "Registered in 1998"

_FULL = (
    Turn("A match would mean\nDECISION: escalate", (PROFILE, SCREEN)),
    Turn(calls=(TOO_FAR_BACK,)),
    Turn(calls=(HISTORY,)),
    Turn(ANSWER),
)
EPISODES = {
    "full": Episode(_FULL),
    "full_streamed": Episode(_FULL, is_streamed=True),
    "skipped_call": Episode((Turn(calls=(PROFILE,)), Turn(ANSWER))),
    "no_calls": Episode((Turn(ANSWER),)),
    "one_call": Episode((Turn(calls=(SCREEN,)), Turn(ANSWER))),
    "hosted_search": Episode((Turn(ANSWER, (SEARCH,)),)),
    "hosted_search_streamed": Episode((Turn(ANSWER, (SEARCH,)),), is_streamed=True),
    "hosted_mcp": Episode((Turn(ANSWER, (REGISTRY,)),)),
    "hosted_and_own_streamed": Episode(
        (Turn(calls=(SEARCH, PROFILE)), Turn(ANSWER, (REGISTRY,))), is_streamed=True
    ),
}
ORDINARY = ("full", "full_streamed", "skipped_call", "no_calls")
HOSTED = ("hosted_search", "hosted_mcp", "hosted_and_own_streamed", "no_calls")
SEARCHES = ("hosted_search", "hosted_search_streamed")
