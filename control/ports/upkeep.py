"""The ports of the bodies that look after repositories and skills."""

from ...activities.context import WorkerContext
from ...activities.indexing.ports import SymbolIndex, WorktreeCleanup
from ...activities.skill_shelf import SkillShelf
from ..hub import Hub
from ..symbols import SymbolIndexOf
from ..worktree_cleanup import WorktreeCleanupOf


def _shelf(hub: Hub, context: WorkerContext) -> SkillShelf:
    return SkillShelf(hub.settings.home, context.workspace_id)


PORTS = {SymbolIndex: SymbolIndexOf, WorktreeCleanup: WorktreeCleanupOf, SkillShelf: _shelf}
