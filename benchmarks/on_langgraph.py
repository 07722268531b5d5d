"""LangGraph inside this process, with each step's checkpoint in SQLite before the next step starts."""

import operator
import uuid
from typing import Annotated, TypedDict

from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, StateGraph
from langgraph.types import Send
from workloads import LENGTHS, measure


class Count(TypedDict):
    x: int


class Spread(TypedDict):
    width: int
    added: Annotated[list[int], operator.add]


def chain_of(length):
    steps = [(f"s{n}", lambda state: {"x": state["x"] + 1}) for n in range(length)]
    return StateGraph(Count).add_sequence(steps).add_edge(START, "s0")


def fan_out():
    graph = StateGraph(Spread).add_node("add", lambda item: {"added": [item["x"] + 1]})
    return graph.add_conditional_edges(START, lambda state: [Send("add", {"x": x}) for x in range(state["width"])])


def state_after(graph, **state):
    thread = {"thread_id": uuid.uuid4().hex}
    return graph.invoke(state, {"configurable": thread, "recursion_limit": 2 * max(LENGTHS)}, durability="sync")


with SqliteSaver.from_conn_string("langgraph.db") as saver:
    chains = {length: chain_of(length).compile(saver) for length in LENGTHS}
    spread = fan_out().compile(saver)
    measure(
        "langgraph",
        lambda length: state_after(chains[length], x=0)["x"],
        lambda width: sum(state_after(spread, width=width)["added"]),
    )
