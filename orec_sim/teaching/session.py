"""The state of an interactive lesson. Each action is saved completely, or has no effect."""

import shlex
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from orec_sim.checkpoints.memory_format import read_memory, restore_teaching_record
from orec_sim.contracts import Answer, ViewKey
from orec_sim.errors import CorruptResultsError, OrecError
from orec_sim.protocol.lesson import Event
from orec_sim.results.record import describe_changes
from orec_sim.results.store import ResultsStore
from orec_sim.studies.open_ended.run import create_run_files
from orec_sim.teaching.drawing import pick_object
from orec_sim.teaching.learner import InteractiveLearner
from orec_sim.teaching.shuffled_views import ShuffledViews
from orec_sim.teaching.steps import Step, read_steps
from orec_sim.teaching.study import RUN_NAME, PersonStudy
from orec_sim.teaching.undo import StepHistory
from orec_sim.utils.io.csv_files import format_rows
from orec_sim.utils.io.files import back_up_file
from orec_sim.utils.names import format_list_note, match_category_spelling
from orec_sim.utils.seeds import derive_seed

MAX_LABEL_LENGTH = 100
_MAX_WARNINGS_SHOWN = 5
_BIDI_OVERRIDES = frozenset("\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069")


class TeachingSession:
    """The state behind the teaching page.

    Attributes:
        turn: The number of actions performed. A request with another turn is refused.
        current_object_id: The id of the object shown, or None if no object is left.
        problems: Warnings about views that are missing or unusable.
    """

    def __init__(
        self, study: PersonStudy, directory: ResultsStore, views: ShuffledViews | None = None
    ) -> None:
        """Resume the lesson stored in `directory`, or start a new one."""
        self.views = views or ShuffledViews(study.plan)
        self.turn = 0
        self.is_finished = False
        self.current_object_id: int | None = None
        self.problems: list[str] = []
        self._study = study
        self._directory = directory
        self._steps_file = directory.path / "steps.csv"
        self._memory_file = directory.path / f"memories/{RUN_NAME}.msgpack"
        self._answer: Answer | None = None
        self._message = ""
        self._renamed_category: str | None = None
        self._save_error: str | None = None  # set while the memory lags behind the steps
        self._unusable_ids: set[int] = set()
        self._history = StepHistory(self._steps_file, self._load_steps())
        self._learner = self._train_learner(self._steps)
        if self._steps or directory.stored_runs:
            self._back_up_foreign_memory()
            self._back_up_outdated_memory()
            self._save_results()
        self._select_next_object()

    def close(self) -> None:
        """Release the agent."""
        self._learner.close()

    def perform_action(
        self, action: str, turn: int, label: str = "", subject: str = ""
    ) -> dict[str, Any]:
        """Perform one action of the page, and return the new state.

        Args:
            action: The name of the action.
            turn: The turn of the state that the person saw.
            label: The category for "label", or the new name for "rename".
            subject: The category for "rename" and "delete", an object id for "choose", or "x,y"
                as fractions of the frame's width and height for "pick".

        Raises:
            OrecError: The action is refused, and has changed nothing.
        """
        if turn != self.turn or self.is_finished:  # a second click, or a second tab
            raise OrecError("The lesson had moved on, so that click changed nothing.")
        if action in ("ask", "label", "skip", "pick") and self.current_object_id is None:
            raise OrecError("There is no cloud left.")
        handlers: dict[str, Callable[[], str]] = {
            "ask": self._ask_agent,
            "label": lambda: self._label_object(label),
            "skip": self._skip_object,
            "choose": lambda: self._select_object(subject),
            "pick": lambda: self._select_pixel(subject),
            "undo": self._undo_edit,
            "rename": lambda: self._rename_category(subject, label),
            "delete": lambda: self._delete_category(subject),
            "revisit": self._restore_skipped,
            "finish": self.finish_lesson,
        }
        if action not in handlers:
            raise OrecError(f"Unknown action {action!r}; expected one of {', '.join(handlers)}.")
        self._renamed_category = None
        self._message = handlers[action]()
        self.turn += 1
        return self.get_state()

    def get_state(self) -> dict[str, Any]:
        """Return all that the page shows, as JSON values."""
        answer = self._answer
        nearest = []
        if answer and self.current_object_id is not None:
            nearest = self._learner.find_nearest_views(self.current_object_id)
        last_edit = self._history.last_edit
        problems = self.problems[-_MAX_WARNINGS_SHOWN:]
        hidden_count = len(self.problems) - len(problems)
        if hidden_count:
            problems.append(f"{hidden_count:,} earlier warnings are not shown.")
        if self._save_error:
            problems.append(f"{self._save_error} The next step tries again.")
        return {
            "turn": self.turn,
            "view": self.current_object_id,
            "name": None
            if self.current_object_id is None
            else self.views.get_view_name(ViewKey("", self.current_object_id)),
            "frame": self._list_frame_objects(),
            "left": len(self.views.cloud_names) - len(self._find_finished_clouds()),
            "skipped": sum(not step.category for step in self._steps),
            "answer": answer and {"category": answer.category, "confidence": answer.confidence},
            "nearest": [{"view": key.number, "category": key.category} for key in nearest],
            "categories": [*Counter(s.category for s in self._steps if s.category).items()],
            "renamed": self._renamed_category,
            "curve": [event.accuracy for event in self._learner.events if event.action == "ask"],
            "right": self._learner.metrics.correct_counts.total(),
            "unscored": self._learner.unscored_count,
            "said": self._message,
            "undo": last_edit and last_edit.description,
            "problems": problems,
            "finished": self.is_finished,
            "files": self.get_output_files(),
        }

    def get_output_files(self) -> dict[str, str | None]:
        """Return the paths of the memory and the report, if current, and the command to resume."""
        report_file = self._directory.path / "report.html"
        has_memory = self._memory_file.exists() and not self._save_error
        return {
            "memory": str(self._memory_file) if has_memory else None,
            "report": str(report_file) if self.is_finished and report_file.exists() else None,
            "resume": f"orec-sim teach --out {shlex.quote(str(self._directory.path))}",
        }

    def finish_lesson(self) -> str:
        """Write the report and end the lesson.

        Raises:
            OrecError: The memory or the results still cannot be saved. The lesson stays open.
        """
        if self._save_error:
            self._save_results()
        if self._save_error:
            resume_command = self.get_output_files()["resume"]
            raise OrecError(
                f"{self._save_error} Finish again once that is fixed, or run: {resume_command}"
            )
        if self._directory.list_finished_runs() and not self.is_finished:
            self._study.write_report(
                self._directory, self._study.write_summary(self._directory, [RUN_NAME]), {}
            )
        self.is_finished = True
        return "The lesson is finished."

    @property
    def _steps(self) -> list[Step]:
        return self._history.steps

    def _ask_agent(self) -> str:
        assert self.current_object_id is not None
        self._answer = self._learner.classify_object(self.current_object_id)
        return ""

    def _label_object(self, label: str) -> str:
        assert self.current_object_id is not None
        category = match_category_spelling(
            self._learner.lesson.known_categories, _validate_label(label)
        )
        step = self.views.create_step(self.current_object_id, category, self._answer is not None)
        try:
            message = self._learner.apply_label(self.current_object_id, category, bool(step.asked))
            with self._wrap_write_errors():
                self._history.commit([*self._steps, step], f"the label “{category}”")
        except BaseException:
            self._replace_learner(self._train_learner(self._steps))
            raise
        self._save_results()
        self._select_next_object()
        return message

    def _skip_object(self) -> str:
        assert self.current_object_id is not None
        step = self.views.create_step(self.current_object_id, category="", was_asked=False)
        suffix = " The robot's answer is not scored." if self._answer else ""
        self._commit_skips([*self._steps, step], "the skip")
        return f"Skipped {step.view}.{suffix}"

    def _restore_skipped(self) -> str:
        labelled_steps = [step for step in self._steps if step.category]
        self._commit_skips(labelled_steps, "the return to skipped clouds")
        return "The skipped clouds will be shown again."

    def _commit_skips(self, steps: list[Step], description: str) -> None:
        with self._wrap_write_errors():
            self._history.commit(steps, description)
        if self._save_error:
            self._save_results()
        self._select_next_object()

    def _select_object(self, object_id: str) -> str:
        categories = {
            str(entry["view"]): entry["category"] for entry in self._list_frame_objects() or ()
        }
        if object_id not in categories:
            raise OrecError("That object is not in this frame.")
        category = categories[object_id]
        if category is not None:
            status = f"is named “{category}” already" if category else "was skipped"
            raise OrecError(f"That object {status}. The selection has not changed.")
        self.views.observe(ViewKey("", int(object_id)))
        if int(object_id) != self.current_object_id:
            self.current_object_id = int(object_id)
            self._answer = None
        return ""

    def _select_pixel(self, position: str) -> str:
        assert self.current_object_id is not None
        try:
            x, y = map(float, position.split(","))
        except ValueError:
            raise OrecError(f"The position is {position!r}; expected two numbers.") from None
        cloud_index = self.views.get_cloud_index(self.current_object_id)
        frame, objects = self.views.load_cloud(cloud_index)
        index = None if frame is None else pick_object(frame, objects, x, y)
        if index is None:
            raise OrecError("No object was found there. The selection has not changed.")
        return self._select_object(str(self.views.list_object_ids(cloud_index)[index]))

    def _undo_edit(self) -> str:
        edit = self._history.last_edit
        if edit is None:
            raise OrecError("There is nothing to undo.")
        self._retrain(self._history.get_previous_steps(), self._history.undo)
        is_single_step = len(edit.added) == 1 and not edit.removed
        object_id = self.views.find_object_id(edit.added[0]) if is_single_step else None
        if object_id is not None:
            self.current_object_id = object_id
            self._answer = None
        return f"Took back {edit.description}."

    def _rename_category(self, category: str, label: str) -> str:
        other_categories = self._list_other_categories(category)
        new_name = match_category_spelling(other_categories, _validate_label(label))
        if new_name == category:
            raise OrecError(f"The category is named “{category}” already.")
        is_merge = new_name in other_categories
        steps = [
            step._replace(category=new_name) if step.category == category else step
            for step in self._steps
        ]
        description = f"{'merging' if is_merge else 'renaming'} “{category}”"
        self._retrain(steps, lambda: self._history.commit(steps, description))
        self._renamed_category = new_name
        if is_merge:
            return f"Merged “{category}” into “{new_name}”."
        return f"Renamed “{category}” to “{new_name}”."

    def _delete_category(self, category: str) -> str:
        self._list_other_categories(category)
        steps = [step for step in self._steps if step.category != category]
        self._retrain(steps, lambda: self._history.commit(steps, f"deleting “{category}”"))
        return f"Deleted “{category}”. Its clouds will be shown again."

    def _list_other_categories(self, category: str) -> list[str]:
        categories = dict.fromkeys(step.category for step in self._steps if step.category)
        if category not in categories:
            raise OrecError(f"There is no category “{category}”.")
        return [name for name in categories if name != category]

    def _retrain(self, steps: list[Step], store_steps: Callable[[], None]) -> None:
        """Replace the learner by one trained on `steps`. The selection stays, if still unnamed."""
        learner = self._train_learner(steps)
        try:
            answer = None
            if self._answer and self.current_object_id is not None:
                answer = learner.classify_object(self.current_object_id)
            with self._wrap_write_errors():
                store_steps()
        except BaseException:
            learner.close()
            raise
        self._replace_learner(learner)
        self._answer = answer
        self._save_results()
        if self.current_object_id is None or self.current_object_id in self._get_labels():
            self._select_next_object()

    @contextmanager
    def _wrap_write_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise OrecError(
                f"{self._steps_file} cannot be saved: {error.strerror}. Nothing has changed, so "
                "try again once that is fixed."
            ) from None

    def _train_learner(self, steps: list[Step]) -> InteractiveLearner:
        seed = derive_seed(self._study.plan.seed, "agent")
        learner = InteractiveLearner(self._study.configuration, seed, self.views)
        for step in steps:
            object_id = self.views.find_object_id(step) if step.category else None
            if object_id is not None:
                learner.apply_label(object_id, step.category, bool(step.asked))
        return learner

    def _replace_learner(self, learner: InteractiveLearner) -> None:
        self._learner.close()
        self._learner = learner

    def _get_labels(self) -> dict[int | None, str]:
        """Map each labelled object's id to its category, and each skipped one's to ""."""
        return {self.views.find_object_id(step): step.category for step in self._steps}

    def _find_finished_clouds(self) -> set[int]:
        finished_ids = {i for i in self._get_labels() if i is not None} | self._unusable_ids
        object_by_cloud = {
            self.views.get_cloud_index(object_id): object_id for object_id in finished_ids
        }
        return {
            cloud_index
            for cloud_index, object_id in object_by_cloud.items()
            if self.views.is_whole_cloud(object_id)
            or finished_ids.issuperset(self.views.list_object_ids(cloud_index))
        }

    def _select_next_object(self) -> None:
        """Select the next unnamed object, preferring the most recently started frame."""
        self.current_object_id = None
        self._answer = None
        labels = self._get_labels()
        finished_clouds = self._find_finished_clouds()
        started_clouds = [self.views.get_cloud_index(i) for i in reversed(labels) if i is not None]
        for cloud_index in dict.fromkeys([*started_clouds, *range(len(self.views.cloud_names))]):
            if cloud_index in finished_clouds:
                continue
            try:
                object_ids = self.views.list_object_ids(cloud_index)
            except OrecError as error:
                self._mark_unusable(self.views.get_object_id(cloud_index), error)
                continue
            for object_id in object_ids:
                if object_id in labels or object_id in self._unusable_ids:
                    continue
                try:
                    self.views.observe(ViewKey("", object_id))
                except OrecError as error:
                    self._mark_unusable(object_id, error)
                else:
                    self.current_object_id = object_id
                    return

    def _mark_unusable(self, object_id: int, error: OrecError) -> None:
        self.problems.append(f"Skipped {error}")
        self._unusable_ids.add(object_id)

    def _list_frame_objects(self) -> list[dict[str, Any]] | None:
        """List the objects of the selected object's frame, or return None if it is in no frame."""
        if self.current_object_id is None or self.views.is_whole_cloud(self.current_object_id):
            return None
        labels = self._get_labels()
        object_ids = self.views.list_object_ids(self.views.get_cloud_index(self.current_object_id))
        return [{"view": object_id, "category": labels.get(object_id)} for object_id in object_ids]

    def _load_steps(self) -> list[Step]:
        if not self._steps_file.exists():
            if self._directory.stored_runs:
                raise CorruptResultsError(self._steps_file, "it is missing")
            return []
        steps = read_steps(self._steps_file)
        labelled_steps = [step for step in steps if step.category]
        missing_views = [
            step.view for step in labelled_steps if self.views.find_object_id(step) is None
        ]
        if missing_views and len(missing_views) == len(labelled_steps):
            raise self._directory.create_mismatch_error(
                f"its data was different, in the view {missing_views[0]}"
            )
        warning = "These clouds are gone or changed. Their labels are kept for when they are back"
        self.problems += format_list_note(warning, missing_views)
        return steps

    def _back_up_foreign_memory(self) -> None:
        """Back up the memory if it holds views that are missing, or that were taught elsewhere."""
        if not self._memory_file.exists():
            return
        stored_record = restore_teaching_record(read_memory(self._memory_file))
        if not stored_record.view_hashes <= self._learner.lesson.record.view_hashes:
            backup_file = back_up_file(self._memory_file)
            self.problems.append(f"The memory held other views too, and is kept as {backup_file}.")

    def _back_up_outdated_memory(self) -> None:
        """Report a changed plug-in, and back up the memory if retraining has given another."""
        if not self._study.changed_definitions:
            return
        changes = describe_changes(self._study.changed_definitions)
        self.problems.append(f"Since the last sitting, {changes}. Your steps were taught again.")
        if (
            self._memory_file.exists()
            and self._memory_file.read_bytes() != self._learner.serialize_memory()
        ):
            self.problems.append(
                f"The earlier memory is kept as {back_up_file(self._memory_file)}."
            )

    def _save_results(self) -> None:
        learner = self._learner
        stored_views = learner.count_stored_views()
        events = format_rows([Event._fields, *learner.events])
        row = {
            "run": RUN_NAME,
            "ordering": 0,
            "stop": "paused",
            "split": "view",
            "teacher": RUN_NAME,
        }
        row |= self._study.configuration.to_row() | learner.metrics.compute_metrics(stored_views)
        files = create_run_files(
            RUN_NAME, events, learner.metrics.create_category_rows(stored_views), None
        )
        self._save_error = "Your labels are saved, but the memory and results are not."
        try:
            self._directory.add_run(row, files)
            self._directory.write_summary(self._directory.read_summary_rows([RUN_NAME]))
            memory = learner.serialize_memory()
            if memory:
                self._directory.write_file(f"memories/{RUN_NAME}.msgpack", memory)
        except (OrecError, OSError) as error:
            self._save_error = f"{self._save_error.removesuffix('.')}: {error}."
        else:
            self._save_error = None


def _validate_label(label: str) -> str:
    """Return `label` with its whitespace collapsed.

    Joiners and other format characters are valid: Persian, Indic scripts and emoji need them.
    """
    label = " ".join(label.split())
    if len(label) > MAX_LABEL_LENGTH:
        raise OrecError(f"The name has {len(label)} characters; the limit is {MAX_LABEL_LENGTH}.")
    for character in label:
        if unicodedata.category(character) in ("Cc", "Cs") or character in _BIDI_OVERRIDES:
            raise OrecError(f"The name contains the control character U+{ord(character):04X}.")
    if all(unicodedata.category(character) in ("Cf", "Zs", "Mn") for character in label):
        raise OrecError("The name needs at least one visible character.")
    return label
