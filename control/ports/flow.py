"""The ports of the bodies that wait, call and emit."""

from ...activities.ports import ChildRuns, Events, Waits
from ..children import ChildRunsOf
from ..events import EventsOf

PORTS = {ChildRuns: ChildRunsOf, Events: EventsOf, Waits: EventsOf}
