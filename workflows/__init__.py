"""The PipelineRun workflow, which carries out the scheduler's commands."""
