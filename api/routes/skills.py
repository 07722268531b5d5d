"""A workspace's skills."""

import asyncio

from ...activities.skill_shelf import Skill, SkillShelf
from ...control import skills
from ...engine.definition import Identifier
from ..routing import Editor, Page, TheHub, Viewer, workspace_router

router = workspace_router("skills")


@router.get("/skills")
async def list_skills(hub: TheHub, caller: Viewer) -> Page[Skill]:
    """Those that are installed, and then those in quarantine with their findings."""
    return {"items": await asyncio.to_thread(SkillShelf(hub.settings.home, caller.workspace).skills), "next": None}


@router.put("/skills/{slug}")
async def put_skill(hub: TheHub, caller: Editor, slug: Identifier, request: skills.NewSkill) -> skills.AddedSkill:
    """Adds the skill or replaces all its files, and emits SkillUpdated."""
    return await skills.put_skill(hub, caller.workspace, slug, request)
