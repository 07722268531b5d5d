"""Interim: each group belongs in its feature, whose `register` passes it to `registry.add_event_types`."""

from ..engine.event_types import EventType

SPACES = (
    EventType(
        "MessageReceived",
        "A message was posted in a space.",
        "message_id",
        "space_id sender_name content_preview is_agent_message",
        further="",
        types={"is_agent_message": "boolean"},
    ),
    EventType("RepoAdded", "A repository was registered.", "repo_id", "repo_local_path repo_name"),
    EventType("SpaceDeleted", "A space was deleted.", "space_id", key=""),
)

SKILLS = (
    EventType(
        "SkillUpdated",
        "A skill was installed or changed.",
        "slug",
        "origin computed_hash scan_verdict",
        key="slug computed_hash",
    ),
)

_PULL = "workspace_id repo_full_name repo_owner repo_name pr_id pr_number pr_title pr_url author head_sha"
FORGES = (
    EventType(
        "ExternalPrDetected",
        "Someone outside opened a pull request.",
        "repo_owner repo_name pr_number",
        "pr_title author",
        further=_PULL,
        types={"pr_number": "number"},
    ),
    EventType("PullRequestPublished", "A pull request was published.", "pr_id", "repo_owner repo_name", further=_PULL),
    EventType(
        "PullRequestStatusChanged",
        "A pull request's status changed.",
        "status",
        "pr_id repo_full_name pr_number",
        key="pr_id repo_full_name pr_number status",
        further=f"{_PULL} reviewer",
        types={"pr_number": "number"},
    ),
    EventType("PrMerged", "A pull request was merged.", "pr_id", "agent_id", further=_PULL),
)

_TICKET = "ticket_title assignee repo_full_name"
TICKETS = (
    EventType("TicketCreated", "A ticket was created.", "ticket_id", f"{_TICKET} ticket_body ticket_url"),
    EventType("TicketAssigned", "A ticket was assigned.", "ticket_id", f"{_TICKET} ticket_body ticket_url"),
    EventType(
        "TicketStatusChanged",
        "A ticket's status changed.",
        "ticket_id",
        "ticket_title status previous_status",
        key="ticket_id status",
    ),
    EventType("TicketCompleted", "A ticket was completed.", "ticket_id", _TICKET),
    EventType("TicketCancelled", "A ticket was cancelled.", "ticket_id", _TICKET),
    EventType("TicketFailed", "A ticket failed.", "ticket_id", f"{_TICKET} error_message"),
)

MEETINGS = (
    EventType(
        "MeetingRecordingStopped", "A meeting ended.", "meeting_id", "title user_notes transcript summary_instructions"
    ),
)

ORCHESTRATION = (
    EventType("PlanProposed", "A plan awaits approval.", "plan_id", "goal"),
    EventType("PlanStatusChanged", "A plan's status changed.", "plan_id", "status", key=""),
)

OF_FEATURES = (*SPACES, *SKILLS, *FORGES, *TICKETS, *MEETINGS, *ORCHESTRATION)
