"""An instrumented LangGraph agent. As a program it runs alone, and its spans go nowhere."""

import os

from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from openinference.instrumentation.langchain import LangChainInstrumentor
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from screening import PROMPT, plain_loop, screen

trace.set_tracer_provider(TracerProvider())
LangChainInstrumentor().instrument()
model = ChatOpenAI(model="stand-in", base_url=os.environ["BENCH_URL"], api_key="none")
with_tools = model.bind_tools([screen])


async def ask(state: MessagesState) -> dict:
    return {"messages": [await with_tools.ainvoke(state["messages"])]}


steps = StateGraph(MessagesState).add_node(ask).add_node(ToolNode([screen]))
steps.add_edge(START, "ask").add_conditional_edges("ask", tools_condition).add_edge("tools", "ask")
graph = steps.compile()


async def triage(question: str) -> str:
    state = await graph.ainvoke({"messages": [("system", PROMPT), ("user", question)]})
    return state["messages"][-1].content


if __name__ == "__main__":
    plain_loop(triage)
else:
    import dfah

    agent = dfah.traced_agent(triage)
