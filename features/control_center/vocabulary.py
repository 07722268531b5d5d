"""Control Center's names for bodies, their settings and their state keys."""

from pydantic.alias_generators import to_camel

START, SCRIPT, CONDITION, GATE = "pipeline.trigger", "pipeline.bashScript", "pipeline.condition", "human.gate"
PROMPT, TEAM, FOR_EACH, CALL = "conversation.promptAgent", "team.dispatch", "flow.forEach", "flow.callPipeline"
AGENT_BODIES = (PROMPT, TEAM, FOR_EACH)

OLDER_BODIES = {
    "pipeline.promptAgent": PROMPT,
    "messaging.postChannel": "messaging.postSpace",
    "messaging.createChannel": "messaging.createSpace",
}

_VOICES = (
    "works on audio, and Stepwell neither records nor recognises voices",
    "Hand in a transcript with speaker labels (`stepwell meetings add`), "
    "and put one meeting.readTranscript step in place of the steps that work on audio.",
)
LEFT_OUT = {
    **dict.fromkeys(("meeting.diarize", "meeting.identifySpeakers"), _VOICES),
    **dict.fromkeys(("meeting.updateTranscript", "meeting.assemblePlayback"), _VOICES),
    "pipeline.createTicket": (
        "belongs to Control Center's own tickets",
        "Use ticket.create, with `title` in `extras`.",
    ),
}
"""Why, and the remedy."""

_IN_A_SPACE = "agentId prompt spaceId conversationTitle"
SETTINGS = {
    START: [],
    SCRIPT: ["script"],
    CONDITION: [],
    GATE: ["prompt"],
    CALL: ["templateId"],
    PROMPT: _IN_A_SPACE.split(),
    FOR_EACH: [*_IN_A_SPACE.split(), "iterableKey", "itemKey"],
    TEAM: ["teamId", "dispatchMode", "prompt", "spaceId", "conversationTitle"],
    "messaging.createSpace": [
        *("repoIds", "allRepos", "agentIds", "spaceName", "spaceId", "mode", "pr", "createConversation"),
        *("conversationTitle", "awaitReady", "readyTimeoutMs", "pathOutputKey"),
    ],
    **{key: [] for key in ("messaging.postSpace", "prReview.comment", "prReview.finalize")},
    **{key: [] for key in ("repos.cleanup", "code.index", "skills.analyze")},
    **{key: [] for key in ("meeting.saveNotes", "meeting.addActionItems", "meeting.addDecisions")},
}
"""What each of Control Center's bodies takes from `config` and `extras`. Any other body takes all its settings."""

IN_CONFIG = ("prompt", "script", "agentId", "teamId", "dispatchMode", "repoIds")
ON_ANY_STEP = ("idempotent", "awaitApproval", "runWhen", "allowUnresolvedPlaceholders")
READ_BY_THE_IMPORTER = {
    START: ("eventType",),
    CONDITION: ("predicate", "switchKey", "cases", "default", "left", "op", "right"),
    GATE: ("spaceId", "conversationTitle"),
}
EXTRAS = sorted(
    {*ON_ANY_STEP, *(key for keys in (*SETTINGS.values(), *READ_BY_THE_IMPORTER.values()) for key in keys)}
    - {*IN_CONFIG}
)
OLDER_EXTRAS = {"channelId": "spaceId", "channelName": "spaceName"}

_VERSION = {"planId": "{{orchestration_id}}"}
FROM_THE_STATE = {
    "orchestration.awaitApproval": _VERSION | {"nodeKey": "{{node_key}}"},
    "orchestration.markPhase": _VERSION | {"phase": "synthesizing"},
    "orchestration.persistDeliverable": _VERSION | {"deliverable": "{{deliverable}}"},
}
"""Settings here that a body there found for itself."""

_KEYS = """
    workspace_id pipeline_run_id step_id repo_id repo_local_path repo_full_name repo_owner repo_name pr_id pr_number
    pr_title pr_body pr_external_id head_sha head_ref agent_id space_id message_id sender_name content_preview
    is_agent_message ticket_id ticket_title ticket_body ticket_url error_message scope_type scope_id spent_cents
    budget_cents is_hard_stop meeting_id user_notes summary_instructions meeting_outcome skill_slug computed_hash
    scan_verdict skill_scan_summary index_summary consolidated_findings comment_review_id commented_at review_space_id
    review_level review_verdict pipeline_space_id pipeline_conversation_id space_repo_paths posted_space_id posted_at
    orchestration_id node_key failed_inputs
"""
TODAYS_KEYS = {
    to_camel(older): key for key in _KEYS.split() for older in (key, key.replace("_space_", "_channel_"))
} | {"channelId": "space_id", "channel_id": "space_id", "eventAction": "event"}
"""By their older spelling, the keys that bodies and events read and write."""
