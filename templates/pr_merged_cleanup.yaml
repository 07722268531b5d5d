# Removes checkouts that nothing needs any more: those of the pull request, ticket or space that an event names, or
# else all. One that an open run uses, or that holds unpushed work, is kept and reported.
id: pr_merged_cleanup
name: Clean up checkouts
description: Removes Stepwell's own checkouts once their work is over.
triggers:
  - {type: manual}
  - {type: event, event: PullRequestStatusChanged, match: {status: [merged, closed, approved]}}
  - {type: event, event: TicketCompleted}
  - {type: event, event: TicketCancelled}
  - {type: event, event: SpaceDeleted}
  - {type: schedule, every: 1d}    # switched on again at each start, so that a disk never fills unseen
steps:
  - id: cleanup
    label: Remove stale checkouts
    bodyKey: repos.cleanup
    idempotent: false
    outputKey: cleanup_result
