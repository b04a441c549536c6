"""The undo history of an interactive lesson, which is stored so that it survives a restart."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from orec_sim.teaching.steps import Step, write_steps
from orec_sim.utils.io.files import write_atomically
from orec_sim.utils.seeds import compute_digest

MAX_UNDO_DEPTH = 1000


@dataclass(frozen=True)
class Edit:
    """One action of the person, as the difference between two lists of steps.

    Attributes:
        description: A noun phrase for the page, such as "the skip".
        added: The steps that the action added.
        removed: The steps that the action removed, each with its former index, in ascending order.
        result_digest: The digest of all steps after the action.
    """

    description: str
    added: list[Step]
    removed: list[tuple[int, Step]]
    result_digest: str


_EDITS = TypeAdapter(list[Edit])


class StepHistory:
    """The steps of a lesson, and the edits that led to them.

    An edit is stored before its steps, and dropped after they are reverted. A crash between the
    two writes therefore leaves one surplus edit, which is detected by its digest.
    """

    def __init__(self, steps_file: Path, steps: list[Step]) -> None:
        """Load the edits that are stored beside `steps_file`, if they lead to `steps`."""
        self.steps = steps
        self._steps_file = steps_file
        self._edits_file = steps_file.with_name("undo.json")
        self._edits: list[Edit] = []
        with suppress(FileNotFoundError, ValidationError):
            stored_edits = _EDITS.validate_json(self._edits_file.read_bytes())
            for edits in (stored_edits, stored_edits[:-1]):
                if edits and edits[-1].result_digest == _compute_digest(steps):
                    self._edits = edits
                    break

    @property
    def last_edit(self) -> Edit | None:
        """The edit that `undo` reverts, or None if there is none."""
        return self._edits[-1] if self._edits else None

    def commit(self, steps: list[Step], description: str) -> None:
        """Store `steps` as the result of a new edit.

        Raises:
            OSError: A file cannot be written. The steps are then unchanged.
        """
        old_steps = set(self.steps)
        new_steps = set(steps)
        edit = Edit(
            description=description,
            added=[step for step in steps if step not in old_steps],
            removed=[(i, step) for i, step in enumerate(self.steps) if step not in new_steps],
            result_digest=_compute_digest(steps),
        )
        edits = [*self._edits, edit][-MAX_UNDO_DEPTH:]
        write_atomically(self._edits_file, _EDITS.dump_json(edits), durable=True)
        write_steps(self._steps_file, steps)
        self.steps = steps
        self._edits = edits

    def get_previous_steps(self) -> list[Step]:
        """Return the steps as they were before the last edit."""
        edit = self._edits[-1]
        added = set(edit.added)
        steps = [step for step in self.steps if step not in added]
        for index, step in edit.removed:
            steps.insert(index, step)
        return steps

    def undo(self) -> None:
        """Revert the last edit.

        Raises:
            OSError: The steps cannot be written. They are then unchanged.
        """
        steps = self.get_previous_steps()
        write_steps(self._steps_file, steps)
        self.steps = steps
        self._edits.pop()
        with suppress(OSError):  # the surplus edit is dropped when the file is loaded
            write_atomically(self._edits_file, _EDITS.dump_json(self._edits))


def _compute_digest(steps: Sequence[Step]) -> str:
    return compute_digest(*(field for step in steps for field in step))
