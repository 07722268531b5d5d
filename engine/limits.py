"""Stated limits. Past one, the answer is a quick refusal that names it."""

MB = 1024 * 1024

PIPELINE_BYTES = 5 * MB
PIPELINE_STEPS = 5_000
JSON_DEPTH = 100
REQUEST_BYTES = 25 * MB
VALUE_BYTES = 100 * MB
LOOP_ITEMS = 100_000
CALL_DEPTH = 8
EVENT_DEPTH = 16

INLINE_BYTES = 64 * 1024
"""A larger value lives in the store and travels by reference."""

ERROR_CHARS = 4_000
STEP_LOG_BYTES = 64 * MB
