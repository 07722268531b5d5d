"""Keeps what a gate shows as it opens, so that nothing that happens later changes it."""

from fnmatch import fnmatchcase

from sqlalchemy import Connection

from ..engine.errors import StepError, suggestion
from ..engine.invocation import checked
from ..engine.jsondata import Json, as_text
from ..engine.showing import Display, Part, content_of, kind_of, masked_pieces
from ..engine.templates.renderer import TemplateRenderer
from ..engine.values import Value
from ..store import openings, runs
from ..store.tables.runs import Artifact
from .step_services import StepService


class GateDisplay(StepService):
    def keep(self, prompt: str, show: list[Json]) -> None:
        """Blocks."""
        context, values = self.context, self.context.scope.values
        pieces = masked_pieces(self._pieces(prompt), values.masker.text)
        display = Display(self._packed(pieces), [part for entry in show for part in self._parts(entry)])

        def save(connection: Connection) -> None:
            values.save(connection)
            openings.keep_display(connection, context.workspace_id, context.run_id, context.opening_id, display)

        self.services.database.write_now(save)

    def _pieces(self, prompt: str) -> list[str]:
        source = self.context.step.settings.get("prompt")
        pieces = TemplateRenderer(self.context.names).render_in_pieces(source) if isinstance(source, str) else []
        return pieces if "".join(pieces) == prompt else ["", prompt]

    def _parts(self, entry: Json) -> list[Part]:
        kind, content = kind_of(entry), content_of(entry)
        title = None if entry.get("title") is None else self.masked(as_text(entry["title"]))
        if kind != "artifact":
            return [Part(kind, self._packed(self.masked(content)), title)]
        files = ({"name": one.name, "size": one.size, "file": one.file} for one in self._artifacts(content))
        return [Part(kind, self._packed(file), title) for file in files]

    def _artifacts(self, wanted: str) -> list[Artifact]:
        read, run_id = self.services.database.read_now, self.context.run_id
        if named := read(runs.artifacts_of, run_id, name=wanted):
            return named
        kept = read(runs.artifacts_of, run_id)
        if matching := [one for one in kept if fnmatchcase(one.name, wanted)]:
            return matching
        remedy = suggestion(wanted, [one.name for one in kept]) or "An earlier step must name it in `artifacts`."
        raise StepError(f"`show` names the artifact '{wanted}', which the run does not have. {remedy}", retry=False)

    def _packed(self, content: Json) -> Value:
        data, encoded = checked(content, "what the gate shows")
        return self.context.scope.values.pack(data, encoded, by_reference=len(encoded) > openings.WHOLE_BYTES)
