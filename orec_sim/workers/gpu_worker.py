"""The process that runs networks on a GPU."""

import threading
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, NamedTuple

import numpy as np

from orec_sim.contracts import Array
from orec_sim.features.deep.gpu import EmbeddingTask


class _Request(NamedTuple):
    images: Array
    vectors: Future[Array]


class GpuWorker:
    """The only process of one GPU, which serves all feature workers on its node.

    Each caller has a thread, and one runs at a time. The images that arrive meanwhile for one
    network are embedded together.
    """

    def __init__(self) -> None:
        self._device_lock = threading.Lock()
        self._queue_lock = threading.Lock()
        self._queues: defaultdict[object, list[_Request]] = defaultdict(list)

    def run(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Call `function` with `arguments` in this process, and return its result."""
        if isinstance(function, EmbeddingTask):
            return self._embed_images(function, *arguments)
        with self._device_lock:
            return function(*arguments)

    def _embed_images(self, task: EmbeddingTask, images: Array) -> Array:
        request = _Request(images=images, vectors=Future())
        queue_key = (task, images.shape[1:])
        with self._queue_lock:
            self._queues[queue_key].append(request)
        with self._device_lock:
            if not request.vectors.done():
                with self._queue_lock:
                    requests = self._queues.pop(queue_key)
                _serve_requests(task, requests)
        return request.vectors.result()


def _serve_requests(task: EmbeddingTask, requests: list[_Request]) -> None:
    try:
        vectors = task(np.concatenate([request.images for request in requests]))
    except Exception as error:  # each caller raises it
        for request in requests:
            request.vectors.set_exception(error)
        return
    offsets = np.cumsum([len(request.images) for request in requests])
    for request, rows in zip(requests, np.split(vectors, offsets[:-1]), strict=True):
        request.vectors.set_result(rows)
