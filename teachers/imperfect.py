"""Harder variants of the simulated teacher: label noise, and an unannounced change of context."""

from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass
from typing import Annotated, Literal

from annotated_types import Ge, Interval

from orec_sim.contracts import Action, Syllabus, ViewKey
from orec_sim.errors import OrecError
from orec_sim.utils.seeds import create_rng

from .simulated import SimulatedTeacher

_Probability = Annotated[float, Interval(ge=0, le=1)]


@dataclass
class NoisyTeacher(SimulatedTeacher):
    """Sometimes gives a wrong label, or omits a correction. Scoring uses the true labels.

    Attributes:
        wrong: The probability that a label is that of another known category.
        silent: The probability that a wrong answer is not corrected.
    """

    wrong: _Probability = 0.1
    silent: _Probability = 0.1

    def tell(
        self, kind: Literal["teach", "correct"], view: ViewKey, known: Sequence[str]
    ) -> Iterator[Action]:
        """Yield the action with a label that may be wrong, or omit a correction."""
        rng = create_rng(
            self.seed, *view
        )  # seeded by view, so that every agent gets the same errors
        is_silent = rng.random() < self.silent
        is_wrong = rng.random() < self.wrong
        if is_silent and kind == "correct":
            return
        others = [category for category in known if category != view.category]
        label = others[int(rng.random() * len(others))] if is_wrong and others else view.category
        yield Action(kind=kind, view=view, given=label)


@dataclass
class ContextChange(SimulatedTeacher):
    """Switches to other categories without telling the agent. Ends with a quiz on the first ones.

    Attributes:
        after: The number of categories in the first context. By default it is a random 35% to 65%.
        quiz: The number of quiz views of each category of the first context.
    """

    after: Annotated[int, Ge(2)] | None = None
    quiz: Annotated[int, Ge(0)] = 5

    def teach_all(
        self, syllabus: Syllabus, categories: Sequence[str]
    ) -> Generator[Action, None, str]:
        """Run the protocol in each context, then quiz on the first, and return the stop reason.

        Raises:
            OrecError: Fewer than two categories remain for the second context.
        """
        after = self.after or max(
            round(len(categories) * create_rng(self.seed).uniform(0.35, 0.65)), 2
        )
        if after > len(categories) - 2:
            raise OrecError(
                f"context-change needs two categories after the first {after}, but has "
                f"{len(categories)} in all"
            )
        stop_reason = yield from self.teach_in_turn(syllabus, categories[:after])
        if stop_reason != "all_learned":
            return stop_reason
        second_context = self.teach_in_turn(syllabus, categories[after:])
        try:
            while True:
                yield next(second_context)._replace(context=2)
        except StopIteration as stop:
            stop_reason = stop.value
        for category in categories[:after]:
            for _ in range(self.quiz):
                yield from (Action("quiz", view, context=2) for view in syllabus.draw(category))
        return stop_reason
