"""`stepwell agents` and `stepwell teams`"""

import shlex
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from ...cli import calls
from ...cli.output import Record, one_line, print_json
from ...engine.errors import NotFound, Refused

AgentId = Annotated[str, typer.Argument(metavar="ID", help="An agent's id.")]
TeamId = Annotated[str, typer.Argument(metavar="ID", help="A team's id.")]


def register(app: typer.Typer) -> None:
    agents = calls.listing_group("Add, change and list agents.", list_agents)
    agents.command("show")(show_agent)
    agents.command("set")(set_agent)
    agents.command("delete")(delete_agent)
    app.add_typer(agents, name="agents")
    teams = calls.listing_group("Group agents into teams.", list_teams)
    teams.command("set")(set_team)
    teams.command("delete")(delete_team)
    app.add_typer(teams, name="teams")


def list_agents(as_json: calls.AsJson = False) -> None:
    """List the agents."""

    def row(agent: Record) -> tuple[str, str, str]:
        runs_on = shlex.join(agent["command"]) if agent["command"] else agent["model"] or "(STEPWELL_MODEL)"
        return agent["id"], runs_on, one_line(agent["description"] or agent["instructions"] or "", 60)

    if_none = "There are none yet: `stepwell agents set ID --model PROVIDER:NAME`."
    calls.print_items(calls.listed("/agents"), as_json, ("ID", "MODEL", "ABOUT"), row, if_none)


def show_agent(agent_id: AgentId, as_json: calls.AsJson = False) -> None:
    """Print an agent as JSON, which `set --file` takes."""
    print_json(calls.fetch("agents", agent_id))


def set_agent(
    agent_id: AgentId,
    file: Annotated[Path | None, typer.Option("--file", "-f", help="The whole agent, as YAML or JSON.")] = None,
    model: Annotated[str | None, typer.Option(metavar="PROVIDER:NAME")] = None,
    instructions: Annotated[str | None, typer.Option(metavar="TEXT")] = None,
    base_url: Annotated[str | None, typer.Option(metavar="URL", help="A compatible server of your own.")] = None,
    api_key_secret: Annotated[str | None, typer.Option(metavar="NAME", help="The secret that holds its key.")] = None,
    price: Annotated[
        tuple[float, float] | None, typer.Option(metavar="IN OUT", help="Dollars for a million tokens.")
    ] = None,
    command: Annotated[str | None, typer.Option(metavar="LINE", help="A coding agent that speaks ACP.")] = None,
    as_json: calls.AsJson = False,
) -> None:
    """Add or change an agent. A file replaces it whole; an option changes only its own field."""
    fields: Record = {}
    if file:
        fields = _from_file(file, agent_id)
    else:
        with suppress(NotFound):
            fields = calls.fetch("agents", agent_id)
    try:
        words = None if command is None else shlex.split(command)
    except ValueError as error:
        raise Refused(f"--command cannot be split into words: {error}.") from None
    fields |= calls.given(
        model=model, instructions=instructions, baseUrl=base_url, apiKeySecret=api_key_secret, command=words
    )
    if price:
        fields["price"] = {"inputPerMTok": price[0], "outputPerMTok": price[1]}
    calls.put_record(
        "agents", agent_id, {key: fields[key] for key in fields if key not in ("id", "updatedAt")}, as_json
    )


def _from_file(file: Path, agent_id: str) -> Record:
    fields = calls.read_document(file)
    if not isinstance(fields, dict):
        raise Refused(f"{file} must hold an agent's fields, such as `model` and `instructions`.")
    if fields.get("id", agent_id) != agent_id:
        raise Refused(f"{file} is the agent '{fields['id']}', not '{agent_id}'. Remove its `id` to use it for both.")
    return fields


def delete_agent(agent_id: AgentId, as_json: calls.AsJson = False) -> None:
    """Delete an agent."""
    calls.delete_record("agents", agent_id, as_json)


def list_teams(as_json: calls.AsJson = False) -> None:
    """List the teams."""

    def row(team: Record) -> tuple[str, str, str]:
        return team["id"], team["leader"] or team["members"][0], ", ".join(team["members"])

    if_none = "There are none yet: `stepwell teams set ID AGENT...`."
    calls.print_items(calls.listed("/teams"), as_json, ("ID", "LEADER", "MEMBERS"), row, if_none)


def set_team(
    team_id: TeamId,
    members: Annotated[list[str], typer.Argument(metavar="AGENT...")],
    leader: Annotated[str | None, typer.Option(metavar="AGENT", help="By default the first member.")] = None,
    as_json: calls.AsJson = False,
) -> None:
    """Add or replace a team."""
    calls.put_record("teams", team_id, calls.given(members=members, leader=leader), as_json)


def delete_team(team_id: TeamId, as_json: calls.AsJson = False) -> None:
    """Delete a team. Its agents stay."""
    calls.delete_record("teams", team_id, as_json)
