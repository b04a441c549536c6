"""The mapping from view numbers of a simulated scene to object instances."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from orec_sim.contracts import ViewInfo
from orec_sim.contracts.views import Split


@dataclass
class NumberedViews(Sequence[ViewInfo]):
    """The views of one category, with the test views last.

    Items are computed on demand, since a large fleet has millions of views.
    """

    category: str
    instances: Sequence[str]
    instance_split: Split  # of indices into `instances`
    view_split: Split  # of view numbers

    def __len__(self) -> int:
        return len(self.view_split.train) + len(self.view_split.test)

    def __getitem__(self, number: Any) -> Any:
        return self.get_info(range(len(self))[number])

    def get_info(self, number: int) -> ViewInfo:
        """Return the name and the instance of a view. `number` may exceed the length."""
        # The Washington naming scheme lets a rendered data set retain its instances.
        instance = self.instances[self.get_instance_index(number)]
        return ViewInfo(name=f"{self.category}/{instance}_1_{number + 1}", instance=instance)

    def get_instance_index(self, number: int) -> int:
        """Return the index into `instances` of the object that a view shows."""
        train, test = self.instance_split
        if number in self.view_split.test or not train:
            return test[(number - len(self.view_split.train)) % len(test)]
        return train[number % len(train)]


def assign_view_numbers(
    instances: Mapping[str, Sequence[str]], splits: Mapping[str, Split], view_count: int
) -> dict[str, NumberedViews]:
    """Number the views of each category. Every test instance gets the same number of views.

    Args:
        instances: The instance names of each category.
        splits: The split of each category's instance indices. By default all are for training.
        view_count: The number of training views per category.
    """
    max_train_instances = max((len(split.train) for split in splits.values()), default=1)
    views = {}
    for category, names in instances.items():
        instance_split = splits.get(category, Split(train=range(len(names)), test=()))
        train_count = view_count if instance_split.train else 0
        test_count = len(instance_split.test) * max(view_count // max_train_instances, 1)
        views[category] = NumberedViews(
            category=category,
            instances=names,
            instance_split=instance_split,
            view_split=Split(
                train=range(train_count), test=range(train_count, train_count + test_count)
            ),
        )
    return views
