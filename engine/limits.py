"""Stated limits. Past one, the answer is a quick refusal that names it. The reference page quotes the docstrings."""

MB = 1024 * 1024

PIPELINE_BYTES = 5 * MB
"""A pipeline file, also with its YAML aliases expanded"""
PIPELINE_STEPS = 5_000
"""Steps in a pipeline"""
JSON_DEPTH = 100
"""Levels of nesting in a value"""
REQUEST_BYTES = 25 * MB
"""The body of a request or a webhook"""
UPLOADED_FILES = 100
"""Files in one delivery to a webhook"""
FORM_FIELDS = 10_000
"""Fields of a form that is sent to a webhook, its files included"""
REPLY_HEADER_BYTES = 16 * 1024
"""The headers of a `webhook.respond`"""
SMALL_REQUEST_BYTES = 64 * 1024
"""A body that never waits for its turn, and the largest that signing in takes"""
WAITING_REQUEST_BYTES = 1024 * MB
"""Larger bodies in flight at one server. One workspace or webhook may have half"""
SMALL_ANSWER_BYTES = 1 * MB
"""The values of a run or a step that are shown without waiting for a turn"""
WAITING_ANSWER_BYTES = 1024 * MB
"""Larger answers in flight at one server. One workspace may have half, and further ones wait"""
VALUE_BYTES = 100 * MB
"""One value"""
LOOP_ITEMS = 100_000
"""Items in a `forEach`"""
CALL_DEPTH = 8
"""Levels of pipelines that call pipelines"""
EVENT_DEPTH = 16
"""Levels of events that start runs that emit events"""
PENDING_FIRINGS = 10_000
"""Firings of one trigger that wait for their templates"""
BACKFILL_SLOTS = 10_000
"""Slots in one backfill, and slots of one pipeline that wait to be backfilled"""

REGEX_SECONDS = 5
"""Seconds for one use of a regular expression in a template"""
TEMPLATE_SECONDS = 30
"""Seconds of processor time to render one setting or clause of a step, or to check its `outputSchema`"""
TEMPLATE_BYTES = 512 * MB
"""The memory that the templates of one step hold at once"""
PATTERN_PARTS = 100_000
"""Parts of a schema's regular expression, where `a{500}` has about 500"""
TEMPLATE_TOKENS = 100_000
"""Names, numbers and signs in one template"""
MOST_FAULTS = 1_000
"""Errors listed for one file, and likewise warnings"""
INLINE_BYTES = 64 * 1024
"""A value that travels whole. A larger one lives in the store, and travels by reference"""
COMPARED_BYTES = 256 * 1024
"""A value that a gate compares with that of the round before. Of a larger one, it says that it may have changed"""
ERROR_CHARS = 4_000
"""Characters of an error's message. A longer one loses its middle"""
STEP_LOG_BYTES = 64 * MB
"""The log of one attempt, from its beginning. Past that the step goes on, and only the end is kept"""
STEP_LOG_END_BYTES = 1 * MB
"""The end of a longer log"""
RUN_LOG_BYTES = 512 * MB
"""The stored text of the logs of a run and the runs that it calls. Past that they go on, and no more is kept"""
