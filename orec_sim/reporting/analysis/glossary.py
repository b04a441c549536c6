"""The format and the meaning of each measure in a summary."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    import pandas as pd


class Measure(NamedTuple):
    """How a report presents one measure.

    Attributes:
        digits: The number of decimals of one run's value.
        axis_label: The short name on a plot's axis.
        description: The explanation below a table.
        is_large: Whether means have no decimals, and axes use SI prefixes.
    """

    digits: int
    axis_label: str
    description: str
    is_large: bool = False

    @property
    def mean_digits(self) -> int:
        """The number of decimals of a mean over runs."""
        return 0 if self.is_large else max(self.digits, 1)


MEASURES = {
    "qci": Measure(
        digits=0,
        axis_label="questions",
        description="Question-correction iterations: how many questions were asked.",
    ),
    "nlc": Measure(
        digits=0,
        axis_label="categories introduced",
        description="The number of learned categories. It has ≥ where the views ran out first.",
    ),
    "aic": Measure(
        digits=2,
        axis_label="stored views per category",
        description="Average instances per category: the views stored.",
    ),
    "gca": Measure(
        digits=3,
        axis_label="share of right answers",
        description="Global classification accuracy: the share of right answers.",
    ),
    "apa": Measure(
        digits=3,
        axis_label="protocol accuracy",
        description="Average protocol accuracy: the mean accuracy at the ends of rounds.",
    ),
    "final_accuracy": Measure(
        digits=3, axis_label="final accuracy", description="The accuracy in the last quiz."
    ),
    "average_accuracy": Measure(
        digits=3,
        axis_label="average accuracy",
        description="The mean of the accuracies in all quizzes.",
    ),
    "forgetting": Measure(
        digits=3,
        axis_label="forgetting",
        description="How far earlier categories fell from their best accuracy to their last.",
    ),
    "backward_transfer": Measure(
        digits=3,
        axis_label="backward transfer",
        description="How the accuracy on earlier categories changed from their first quiz to "
        "their last.",
    ),
    "auroc": Measure(
        digits=3,
        axis_label="AUROC",
        description="The area under the ROC curve: how well confidence tells taught categories "
        "from new ones. Chance is 0.5.",
    ),
    "quiz": Measure(
        digits=3,
        axis_label="accuracy in the quiz",
        description="The accuracy in a last quiz, without corrections.",
    ),
    "unseen_accuracy": Measure(
        digits=3,
        axis_label="accuracy on unseen objects",
        description="The accuracy on objects of which no view was taught: in the first question "
        "about each, or else in the last quiz. Other accuracies are split by view, "
        "and include taught objects.",
    ),
    "corrections": Measure(
        digits=0,
        axis_label="corrections per run",
        description="How often the teacher corrected the agent.",
    ),
    "labels_granted": Measure(
        digits=0,
        axis_label="labels granted",
        description="The labels that the agent requested and received, beside the introductions.",
    ),
    "bytes_sent": Measure(
        digits=0,
        axis_label="bytes sent per robot",
        description="What a robot sent to the others, counted once for each listener.",
        is_large=True,
    ),
    "views_per_question": Measure(
        digits=2,
        axis_label="views per question",
        description="How many views the agent took to answer.",
    ),
    "first_context": Measure(
        digits=0,
        axis_label="categories, first context",
        description="Categories introduced before the move.",
    ),
    "second_context": Measure(
        digits=0,
        axis_label="categories, second context",
        description="Categories introduced after the move.",
    ),
    "retention": Measure(
        digits=3,
        axis_label="first context retained",
        description="The accuracy on the first context's categories, at the end.",
    ),
    "instance_accuracy": Measure(
        digits=3,
        axis_label="instance accuracy",
        description="The share of all views named rightly.",
    ),
    "class_accuracy": Measure(
        digits=3, axis_label="class accuracy", description="The mean of the categories' accuracies."
    ),
    "unseen_instance_accuracy": Measure(
        digits=3,
        axis_label="instance accuracy on unseen objects",
        description="The instance accuracy on unseen objects, with each object's views in one "
        "fold. The ranking is split by view, so there a test object may be taught "
        "from its other views.",
    ),
    "unseen_class_accuracy": Measure(
        digits=3,
        axis_label="class accuracy on unseen objects",
        description="The class accuracy on unseen objects.",
    ),
    "describe_ms": Measure(
        digits=2,
        axis_label="ms to describe",
        description="Milliseconds to compute one view's features.",
    ),
    "classify_ms": Measure(
        digits=3, axis_label="ms to classify", description="Milliseconds to name one view."
    ),
}


def select_measures(summary: pd.DataFrame) -> list[str]:
    """Return the measures that have informative values in `summary`."""
    present = [name for name in MEASURES if name in summary and summary[name].notna().any()]
    is_redundant = {
        "qci": "qci" in present and not summary["qci"].any(),
        "corrections": "robots" not in summary,
        "views_per_question": "views_per_question" in present
        and summary["views_per_question"].max() <= 1,
        "quiz": "final_accuracy" in present and summary["quiz"].equals(summary["final_accuracy"]),
    }
    return [name for name in present if not is_redundant.get(name)]


def describe_columns(columns: Iterable[str]) -> dict[str, str]:
    """Return the description of each of `columns` that is a measure."""
    return {name: MEASURES[name].description for name in columns if name in MEASURES}
