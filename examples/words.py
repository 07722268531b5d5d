"""A body of your own, for words.yaml. Its parameters are the step's `with`, and it returns the step's output."""

import re
from collections import Counter

from stepwell import StepContext, body


@body("words.commonest")
def commonest(context: StepContext, text: str, top: int = 3) -> dict[str, int]:
    """Counts the words of `text`, and gives the `top` commonest."""
    words = re.findall(r"\w+", text.casefold())
    context.log(f"read {len(words)} words")
    return dict(Counter(words).most_common(top))
