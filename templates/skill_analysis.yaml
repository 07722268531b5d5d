# Scans skills for risky instructions and scripts, and moves those that fail into quarantine. It needs no model.
id: skill_analysis
name: Scan skills
description: Scans installed skills, and quarantines the risky ones.
inputs:
  - {key: skill_slug, type: text, label: Skill, help: Leave it empty to scan them all.}
triggers:
  - {type: manual}
  - {type: event, event: SkillUpdated}
steps:
  - id: scan
    label: Scan
    bodyKey: skills.analyze
    outputKey: skill_scan_summary
