cases:
  - name: notes, action items and decisions are stored
    input: {meeting_id: standup}
    steps:
      update_transcript: &read
        output: "Ada: We ship on Friday."
        writes: {title: Stand-up, user_notes: "", summary_instructions: ""}
      summarize: {output: {enhancedNotes: We ship., decisions: [Friday]}}
    expect:
      steps: {save_notes: completed, add_action_items: completed, add_decisions: completed}

  - name: an answer with no notes stores nothing
    input: {meeting_id: standup}
    steps:
      update_transcript: *read
      summarize: {output: {decisions: []}}
    expect: {status: failed, error: enhancedNotes, steps: {add_decisions: pending}}
