"""A LangGraph agent that holds conversations."""

from typing import Any

from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from openinference.instrumentation.langchain import LangChainInstrumentor
from orders import INSTRUCTIONS, get_order, get_policy

import dfah

LangChainInstrumentor().instrument()

TOOLS = [get_order, get_policy]
model = ChatOpenAI(model="gpt-4o-mini").bind_tools(TOOLS)


def think(state: MessagesState) -> MessagesState:
    return {"messages": [model.invoke([("system", INSTRUCTIONS), *state["messages"]])]}


builder = StateGraph(MessagesState)
builder.add_node("think", think)
builder.add_node("tools", ToolNode(TOOLS))
builder.add_edge(START, "think")
builder.add_conditional_edges("think", tools_condition)
builder.add_edge("tools", "think")
graph = builder.compile(checkpointer=InMemorySaver())


@dfah.traced_agent(provider="openai", model="gpt-4o-mini")
def support(message: str, history: list[dict[str, Any]], conversation_id: str) -> str:
    thread = {"configurable": {"thread_id": conversation_id}}
    # A thread remembers its own turns, so only a new one needs the history.
    earlier = [] if graph.get_state(thread).values else history
    state = graph.invoke({"messages": [*earlier, ("user", message)]}, thread)
    return state["messages"][-1].content
