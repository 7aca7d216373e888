"""A LangGraph agent. The lines that end in `# dfah` are all that was added."""

from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from openinference.instrumentation.langchain import LangChainInstrumentor  # dfah
from tools import INSTRUCTIONS, check_sanctions, get_customer_profile

import dfah  # dfah

LangChainInstrumentor().instrument()  # dfah

TOOLS = [get_customer_profile, check_sanctions]
model = ChatOpenAI(model="gpt-4o-mini").bind_tools(TOOLS)


def think(state: MessagesState) -> MessagesState:
    return {"messages": [model.invoke([("system", INSTRUCTIONS), *state["messages"]])]}


builder = StateGraph(MessagesState)
builder.add_node("think", think)
builder.add_node("tools", ToolNode(TOOLS))
builder.add_edge(START, "think")
builder.add_conditional_edges("think", tools_condition)
builder.add_edge("tools", "think")
graph = builder.compile()


@dfah.traced_agent(provider="openai", model="gpt-4o-mini")  # dfah
def triage(alert: str) -> str:
    state = graph.invoke({"messages": [("user", alert)]})
    return state["messages"][-1].content
