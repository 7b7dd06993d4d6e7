"""A LangGraph graph. Needs `pip install langgraph langchain-openai`."""

import shutil
from pathlib import Path
from typing import Any

from langchain_core.messages import HumanMessage
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition

from matins import Context, skill


@tool
@skill.read
def disk_usage(path: str) -> dict[str, int]:
    """Report how full the file system at a path is."""
    usage = shutil.disk_usage(path)
    return {"percent_used": 100 * usage.used // (usage.used + usage.free)}


@tool
@skill.write
def open_ticket(summary: str) -> str:
    """Open a ticket for the on-call engineer."""
    with Path("tickets.txt").open("a") as tickets:
        print(summary, file=tickets)
    return "The ticket is open."


tools = [disk_usage, open_ticket]
model = ChatOpenAI(model="default").bind_tools(tools)


def think(state: MessagesState) -> dict[str, Any]:
    return {"messages": [model.invoke(state["messages"])]}


builder = StateGraph(MessagesState)
builder.add_node("think", think).add_node("tools", ToolNode(tools))
builder.add_edge(START, "think").add_edge("tools", "think")
builder.add_conditional_edges("think", tools_condition)
graph = builder.compile()


@skill.agent
def check_disks(ctx: Context) -> str:
    state = graph.invoke({"messages": [HumanMessage(ctx.goal)]})
    return str(state["messages"][-1].text)
