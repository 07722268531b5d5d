"""The event types that Stepwell knows: what their payloads hold, and what makes two of them the same."""

from dataclasses import dataclass
from typing import Literal

from .definition import PipelineInput
from .errors import Refused
from .inputs import converted
from .jsondata import Json

RUN_COMPLETED, RUN_FAILED = "RunCompleted", "RunFailed"
ENDINGS = (RUN_COMPLETED, RUN_FAILED)

_FieldType = Literal["text", "number", "boolean"]
_NOT_TEXT: dict[str, _FieldType] = {
    "pr_number": "number",
    "spent_cents": "number",
    "budget_cents": "number",
    "is_agent_message": "boolean",
    "is_hard_stop": "boolean",
    "unlisted": "boolean",
}


@dataclass(frozen=True)
class EventType:
    description: str
    required: tuple[str, ...]
    """What it is about."""
    optional: tuple[str, ...]
    key: tuple[str, ...]
    """The fields of its default dedupe key."""
    further: tuple[str, ...]
    """What else it has when Stepwell sends it. These are not checked."""

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(self.required + self.optional + self.further))

    @property
    def fields(self) -> dict[str, _FieldType]:
        return {name: _NOT_TEXT.get(name, "text") for name in self.required + self.optional}


def _type(
    description: str, required: str, optional: str = "", key: str | None = None, further: str = "workspace_id"
) -> EventType:
    lists = required, optional, required if key is None else key, further
    return EventType(description, *(tuple(names.split()) for names in lists))


_RUN = "templateId error failedStep parentRunId url"
_TICKET = "ticket_title assignee repo_full_name"
_PULL = "workspace_id repo_full_name repo_owner repo_name pr_id pr_number pr_title pr_url author head_sha"
EVENT_TYPES = {
    "ExternalPrDetected": _type(
        "Someone outside opened a pull request.", "repo_owner repo_name pr_number", "pr_title author", further=_PULL
    ),
    "PullRequestPublished": _type("A pull request was published.", "pr_id", "repo_owner repo_name", further=_PULL),
    "PullRequestStatusChanged": _type(
        "A pull request's status changed.",
        "status",
        "pr_id repo_full_name pr_number",
        "pr_id repo_full_name pr_number status",
        f"{_PULL} reviewer",
    ),
    "PrMerged": _type("A pull request was merged.", "pr_id", "agent_id", further=_PULL),
    "MessageReceived": _type(
        "A message was posted in a space.",
        "message_id",
        "space_id sender_name content_preview is_agent_message",
        further="",
    ),
    "TicketCreated": _type("A ticket was created.", "ticket_id", f"{_TICKET} ticket_body ticket_url"),
    "TicketAssigned": _type("A ticket was assigned.", "ticket_id", f"{_TICKET} ticket_body ticket_url"),
    "TicketStatusChanged": _type(
        "A ticket's status changed.", "ticket_id", "ticket_title status previous_status", "ticket_id status"
    ),
    "TicketCompleted": _type("A ticket was completed.", "ticket_id", _TICKET),
    "TicketCancelled": _type("A ticket was cancelled.", "ticket_id", _TICKET),
    "TicketFailed": _type("A ticket failed.", "ticket_id", f"{_TICKET} error_message"),
    "PlanProposed": _type("A plan awaits approval.", "plan_id", "goal"),
    "PlanStatusChanged": _type("A plan's status changed.", "plan_id", "status", key=""),
    "BudgetThresholdCrossed": _type(
        "Spending passed a threshold.",
        "scope_type scope_id",
        "spent_cents budget_cents is_hard_stop",
        "scope_type scope_id is_hard_stop",
        "spent_usd budget_usd run_id template_id",
    ),
    "RepoAdded": _type("A repository was registered.", "repo_id", "repo_local_path repo_name"),
    "MeetingRecordingStopped": _type(
        "A meeting ended.", "meeting_id", "title user_notes transcript summary_instructions"
    ),
    "SkillUpdated": _type(
        "A skill was installed or changed.", "slug", "origin computed_hash scan_verdict", "slug computed_hash"
    ),
    "SpaceDeleted": _type("A space was deleted.", "space_id", key=""),
    RUN_COMPLETED: _type("A run completed.", "runId", f"{_RUN} unlisted", key="", further=""),
    RUN_FAILED: _type("A run failed.", "runId", f"{_RUN} unlisted", key="", further=""),
}


def checked_payload(event: str, payload: dict[str, Json]) -> dict[str, Json]:
    """Numbers and booleans may come as text, as a command line gives them. Further fields pass. Raises Refused."""
    if not (known := EVENT_TYPES.get(event)):
        return payload
    checked, problems = dict(payload), []
    for name, kind in known.fields.items():
        if (value := payload.get(name)) is None:
            if name in known.required:
                problems.append(f"{event} needs '{name}' in its payload.")
            continue
        try:
            typed = converted(PipelineInput(key=name, type=kind), value)
        except ValueError as error:
            problems.append(f"The '{name}' of {event} {error}.")
        else:
            # An id may be a number, and `match` must find it as it was sent.
            checked[name] = value if kind == "text" else typed
    if problems:
        raise Refused(" ".join(problems))
    return checked


def subject_of(event: str, payload: dict[str, Json]) -> dict[str, str] | None:
    """None unless the payload says which thing it is about: a status alone does not."""
    known = EVENT_TYPES.get(event)
    parts = {name: str(payload[name]) for name in known.key if payload.get(name) is not None} if known else {}
    return parts if parts.keys() - {"status"} else None
