from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.types import Command, interrupt
from openinference.instrumentation.langchain import LangChainInstrumentor

from conformance import tools
from conformance.wires import MODEL

LangChainInstrumentor().instrument()


def _graph(url, stream, own, hosted=(), checkpointer=None):
    options = {"streaming": stream, "stream_usage": True, "use_responses_api": bool(hosted)}
    model = ChatOpenAI(model=MODEL, base_url=url, api_key="test", **options)
    model = model.bind_tools([*own, *hosted])

    def think(state):
        return {"messages": [model.invoke([("system", tools.INSTRUCTIONS), *state["messages"]])]}

    builder = StateGraph(MessagesState)
    builder.add_node("think", think)
    builder.add_node("tools", ToolNode(own, handle_tool_errors=tools.HistoryError))
    builder.add_edge(START, "think")
    builder.add_conditional_edges("think", tools_condition)
    builder.add_edge("tools", "think")
    return builder.compile(checkpointer)


def make_agent(url, stream, hosted=()):
    graph = _graph(url, stream, tools.TOOLS, hosted)
    return lambda alert: graph.invoke({"messages": [("user", alert)]})["messages"][-1].text


def with_hosted_tools(url, stream):
    registry = {"type": "mcp", "server_label": "registry", "server_url": f"{url}/mcp"}
    return make_agent(url, stream, [{"type": "web_search"}, registry])


def with_approval(url, stream):
    def screen(name: str) -> dict:
        """Screen a name, once a person has agreed."""
        interrupt(f"May I screen {name}?")
        return tools.screen(name)

    graph = _graph(url, stream, [screen], checkpointer=InMemorySaver())

    def triage(alert):
        thread = {"configurable": {"thread_id": "1"}}
        assert "__interrupt__" in graph.invoke({"messages": [("user", alert)]}, thread)
        return graph.invoke(Command(resume=True), thread)["messages"][-1].text

    return triage
