"""Agents that train a classifier on their stored views."""

import functools
import inspect
import warnings
from dataclasses import dataclass
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
from annotated_types import Gt, Interval

from orec_sim.contracts import Answer, Array, Observation
from orec_sim.errors import OrecError
from orec_sim.utils.names import match_name
from orec_sim.utils.seeds import create_rng

from .base import NO_ANSWER, Budget, Learner, RequestRate
from .embedding import compute_squared_distances, embed_observation
from .scores import compute_softmax
from .storage.growable_array import GrowableArray
from .storage.view_store import ViewStore

_MARGIN_GAIN = 4  # scales an SVM's margins before the softmax


@dataclass
class _RehearsalLearner(Learner):
    """Stores each view together with its embedding, which is a classifier's input.

    Attributes:
        budget: The maximum number of stored views. By default there is no limit.
        seed: Seeds the training.
    """

    budget: Budget = None
    seed: int = 0

    def __post_init__(self) -> None:
        self.store = ViewStore(budget=self.budget)
        self._inputs = GrowableArray()
        self._widths: list[int] = []

    def teach(self, observation: Observation, category: str) -> None:
        """Store a view of `category`."""
        evicted_index = self.store.add(observation, category)
        self._inputs.append(embed_observation(observation, self._widths))
        if evicted_index is not None:
            self._inputs.delete(evicted_index)

    def stored_views(self) -> dict[str, int]:
        """Return the number of stored views of each category."""
        return self.store.count_views()

    def state(self) -> dict[str, Any]:
        """Return the stored views and their embeddings."""
        return {"memory": self.store.state(), "widths": self._widths, "inputs": self._inputs.array}

    def restore(self, state: dict[str, Any]) -> None:
        """Load the result of `state`."""
        self.store.restore(state["memory"])
        self._widths = state["widths"]
        self._inputs = GrowableArray.from_array(state["inputs"])


class _Network(NamedTuple):
    """The float32 parameters of a perceptron. Memories store the fields in this order."""

    hidden_weights: Array  # (d, hidden)
    output_weights: Array  # (hidden, category_count)
    input_mean: Array  # (d,)

    def forward(self, inputs: Array) -> tuple[Array, Array, Array]:
        """Return the normalised inputs, the hidden activations and the class probabilities."""
        inputs = inputs - self.input_mean
        inputs /= np.linalg.norm(inputs, axis=-1, keepdims=True).clip(1e-12)
        activations = np.maximum(inputs @ self.hidden_weights, 0)
        return inputs, activations, compute_softmax(activations @ self.output_weights)


class NetworkWeights(NamedTuple):
    """The trained weights of a `ReplayNetwork`, as robots exchange them."""

    hidden: Array  # (d, hidden)
    output: Array  # (hidden, category_count)
    view_counts: dict[str, int]  # of the category of each column of `output`, in order


@dataclass
class ReplayNetwork(_RehearsalLearner):
    """Trains a network with one hidden layer, and replays stored views so as not to forget them.

    Attributes:
        hidden: The number of hidden units.
        steps: The number of gradient descent steps for each view taught.
        batch: The number of views in each step.
        rate: The learning rate.
    """

    hidden: Annotated[int, Interval(ge=1, le=4096)] = 128
    steps: Annotated[int, Interval(ge=1, le=1000)] = 8
    batch: Annotated[int, Interval(ge=2, le=4096)] = 32
    rate: Annotated[float, Gt(0)] = 0.5

    def __post_init__(self) -> None:
        super().__post_init__()
        self._network: _Network | None = None
        self._taught_count = 0

    def teach(self, observation: Observation, category: str) -> None:
        """Store a view, and train on it together with replayed views."""
        super().teach(observation, category)
        rng = create_rng(self.seed, "replay", self._taught_count)
        self._taught_count += 1
        if self._network:
            hidden_weights, output_weights, _ = self._network
        else:
            hidden_weights = self._draw_hidden_weights(rng)
            output_weights = np.zeros((self.hidden, 0), np.float32)
        new_category_count = len(self.store.categories) - output_weights.shape[1]
        output_weights = np.pad(output_weights, ((0, 0), (0, new_category_count)))
        self._network = _Network(
            hidden_weights=hidden_weights,
            output_weights=output_weights,
            input_mean=self._inputs.array.mean(axis=0),
        )

        # Every category is replayed equally often, and the newest view is in every batch.
        labels = self.store.labels.array
        weights = 1 / np.bincount(labels)[labels]
        batches = rng.choice(len(labels), (self.steps, self.batch), p=weights / weights.sum())
        batches[:, 0] = len(labels) - 1
        for batch in batches:
            inputs, activations, errors = self._network.forward(self._inputs.array[batch])
            errors[np.arange(self.batch), labels[batch]] -= 1
            errors *= self.rate / self.batch
            hidden_weights -= inputs.T @ (errors @ output_weights.T * (activations > 0))
            output_weights -= activations.T @ errors

    def ask(self, observation: Observation) -> Answer:
        """Classify a view by the network's most probable category."""
        if not self._network:
            return NO_ANSWER
        *_, probabilities = self._network.forward(embed_observation(observation, self._widths))
        return self._answer_from_probabilities(self.store.categories, probabilities)

    def state(self) -> dict[str, Any]:
        """Return the stored views and the network's parameters."""
        return super().state() | {"layers": list(self._network or ()), "taught": self._taught_count}

    def restore(self, state: dict[str, Any]) -> None:
        """Load the result of `state`."""
        super().restore(state)
        layers = [layer.copy() for layer in state["layers"]]
        self._network = _Network(*layers) if layers else None
        self._taught_count = state["taught"]

    def get_weights(self) -> NetworkWeights:
        """Return the weights, without copying them. At least one view must have been taught."""
        assert self._network
        return NetworkWeights(
            hidden=self._network.hidden_weights,
            output=self._network.output_weights,
            view_counts=self.store.count_views(),
        )

    def set_weights(self, weights: NetworkWeights) -> None:
        """Replace the weights by ones of the same shapes and categories as `get_weights` gives."""
        assert self._network
        self._network.hidden_weights[:] = weights.hidden
        self._network.output_weights[:] = weights.output

    def reset_hidden_layer(self, seed: int) -> None:
        """Replace the hidden weights by the random ones of `seed`."""
        hidden = self._draw_hidden_weights(create_rng(seed, "hidden"))
        self.set_weights(self.get_weights()._replace(hidden=hidden))

    def _draw_hidden_weights(self, rng: np.random.Generator) -> Array:
        return rng.standard_normal((self._inputs.array.shape[1], self.hidden), np.float32) / 2


@dataclass
class Refitting(_RehearsalLearner):
    """Wraps any classifier with scikit-learn's interface: subclass this and define `estimator`.

    Such classifiers cannot gain a class, so a new one is fitted at the first question after a
    view was taught. Only the views are saved, which keeps pickle out of memories.
    """

    def estimator(self) -> Any:
        """Create an unfitted classifier.

        It needs `fit`, and one of `predict_proba`, `decision_function` and `predict`.
        """
        raise NotImplementedError

    def teach(self, observation: Observation, category: str) -> None:
        """Store a view, and discard the fitted classifier."""
        super().teach(observation, category)
        vars(self).pop("_classifier", None)

    def ask(self, observation: Observation) -> Answer:
        """Classify a view, after fitting the classifier if necessary."""
        names = self.store.categories.names
        if not names:
            return NO_ANSWER
        if len(names) == 1:
            return self._create_answer(names[0], 0.5, {names[0]: 1.0})
        query = embed_observation(observation, self._widths)[None]
        return self._answer_from_probabilities(
            self.store.categories, self._predict_probabilities(query)
        )

    @functools.cached_property
    def _classifier(self) -> Any:
        with warnings.catch_warnings(action="ignore"):  # about few samples, which is normal here
            inputs = self._transform_inputs(self._inputs.array)
            return self.estimator().fit(inputs, self.store.labels.array)

    def _transform_inputs(self, inputs: Array) -> Array:
        return inputs

    def _predict_probabilities(self, query: Array) -> Array:
        """Return (category_count,) probabilities for the (1, d) `query`."""
        if hasattr(self._classifier, "predict_proba"):
            return np.nan_to_num(self._classifier.predict_proba(query)[0])
        if hasattr(self._classifier, "decision_function"):
            scores = self._classifier.decision_function(query)[0]
            return compute_softmax(scores if scores.ndim else np.array([-scores, scores]))
        return np.arange(len(self.store.categories)) == self._classifier.predict(query)[0]


class ScikitLearn(Refitting):
    """Uses a scikit-learn classifier by name. Other settings, such as n_estimators, go to it.

    Args:
        model: The name of the classifier's class.
        unknown_below: The confidence below which the answer is "unknown".
        budget: The maximum number of stored views. By default there is no limit.
        seed: The classifier's `random_state`, if it has one.
        request: When it requests a label: "unsure" or "random".
        request_rate: The fraction of a lesson's questions at which it requests a label.
        **settings: The arguments of the classifier's constructor.

    Raises:
        OrecError: `model` or a setting is unknown, or a setting's value is invalid.
    """

    def __init__(
        self,
        model: str = "LogisticRegression",
        unknown_below: float = 0.0,
        budget: Budget = None,
        seed: int = 0,
        request: Literal["unsure", "random"] = "unsure",
        request_rate: RequestRate = 0.1,
        **settings: Any,
    ) -> None:
        from sklearn.utils import all_estimators

        super().__init__(
            unknown_below=unknown_below,
            budget=budget,
            seed=seed,
            request=request,
            request_rate=request_rate,
        )
        # Only scikit-learn's classes are allowed, since `model` may come from a memory file.
        classes = dict(all_estimators("classifier"))
        class_name = match_name(model.rpartition(".")[2], classes, "scikit-learn classifier")
        self._class = classes[class_name]
        parameters = inspect.signature(self._class).parameters
        self._settings = {"random_state": seed} if "random_state" in parameters else {}
        for name, value in settings.items():
            self._settings[match_name(name, parameters, f"{model} setting")] = value
        try:
            self.estimator()._validate_params()
        except (TypeError, ValueError) as error:
            raise OrecError(f"{model}: {error}") from None

    def estimator(self) -> Any:
        """Create the named classifier with its settings."""
        return self._class(**self._settings)


@dataclass
class Svm(Refitting):
    """Fits a support vector machine with a Gaussian kernel.

    Attributes:
        c: The penalty for margin violations.
        gamma: The kernel's coefficient, per mean squared distance between stored views.
    """

    c: Annotated[float, Gt(0)] = 10.0
    gamma: Annotated[float, Gt(0)] = 1.0

    def estimator(self) -> Any:
        """Create an SVC for a precomputed kernel, as a matrix product is faster than libsvm."""
        from sklearn.svm import SVC

        return SVC(C=self.c, kernel="precomputed", decision_function_shape="ovo")

    def _transform_inputs(self, inputs: Array) -> Array:
        stored = self._inputs.array
        mean_squared_distance = max(2 * float(stored.var(axis=0).sum()), 1e-12)
        return np.exp(
            -self.gamma / mean_squared_distance * compute_squared_distances(inputs, stored)
        )

    def _predict_probabilities(self, query: Array) -> Array:
        """Convert each category's margin against its strongest rival to a probability."""
        count = len(self.store.categories)
        margins = np.zeros((count, count))
        decisions = self._classifier.decision_function(self._transform_inputs(query))[0]
        # With two classes, scikit-learn reverses the sign.
        margins[np.triu_indices(count, 1)] = decisions if count > 2 else -decisions
        min_margins = (margins - margins.T + np.diag(np.full(count, np.inf))).min(axis=1)
        return compute_softmax(_MARGIN_GAIN * min_margins)
