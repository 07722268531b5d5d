"""Settings that a step may leave out, to have them read from the state or the input as Control Center's bodies do."""

from collections.abc import Sequence

from ..engine.bodies import Settings, StepContext, StepResult
from ..engine.jsondata import Json, as_text


class Subjects:
    def __init__(self, **names: Sequence[str]) -> None:
        """For each setting, the names to try in its absence."""
        self._names = names

    def reads(self, settings: Settings) -> list[str]:
        return [name for setting, names in self._names.items() if setting not in settings for name in names]

    def value(self, context: StepContext, setting: str, given: Json) -> Json:
        if setting in context.step.settings:
            return given
        return next((found for name in self._names[setting] if (found := context.read(name)) not in (None, "")), None)

    def text(self, context: StepContext, setting: str, given: Json) -> str:
        """Empty if there is none."""
        found = self.value(context, setting, given)
        return "" if found is None else as_text(found).strip()


def also_writing(context: StepContext, output: Json, **writes: Json) -> StepResult:
    """The step's own `outputKey` wins, so that its reducer applies."""
    return StepResult(output, writes={key: value for key, value in writes.items() if key != context.step.output_key})
