"""A descriptor class defined as in a notebook cell, without a source file."""

NOTEBOOK_CELL = '''
import numpy as np

LIMIT, WEIGHTS, TABLE, call_log = 3, np.array([1.0, 2.0]), {"a": [1]}, {}

def helper(x, power=2):
    return x**power

def unused():
    return 1

class CustomDescriptor:
    """Class docstring."""
    kind, gain = "signed", 5

    def __init__(self, bins=4):
        self.bins = bins

    @property
    def offset(self):
        return 7

    def describe(self, cloud):
        """Method docstring."""
        call_log[id(cloud)] = 1  # a comment
        return [helper(w) * self.gain * LIMIT + self.offset + TABLE["a"][0] for w in WEIGHTS]
'''


def execute_cell(cell):
    """Execute `cell` in a new `__main__` namespace, and return the class that it defines."""
    namespace = {"__name__": "__main__"}
    exec(cell, namespace)
    return namespace["CustomDescriptor"]
