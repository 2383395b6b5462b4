"""Lets a part call its owner back without keeping it alive.

A process's files are closed when the last reference to its objects goes. A cycle would put that off
until a full collection, which a service may not run for many minutes.
"""

from collections.abc import Callable
from typing import ParamSpec, TypeVar
from weakref import WeakMethod

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")


def weakly(method: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    reference = WeakMethod(method)

    def call(*arguments: Parameters.args, **options: Parameters.kwargs) -> Result:
        bound = reference()
        assert bound is not None, "a part is used only through its owner"
        return bound(*arguments, **options)

    return call
