"""The ports of the bodies that look after repositories and skills."""

from ...activities.context import WorkerContext
from ...control.services import Services
from ..skills.folders import SkillShelf
from ..spaces.worktree_cleanup import WorktreeCleanupOf
from .models import SymbolIndex, WorktreeCleanup
from .service import SymbolIndexOf


def _shelf(services: Services, context: WorkerContext) -> SkillShelf:
    return SkillShelf(services.settings.home, context.workspace_id)


PORTS = {SymbolIndex: SymbolIndexOf, WorktreeCleanup: WorktreeCleanupOf, SkillShelf: _shelf}
