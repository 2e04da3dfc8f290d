"""A forked child has copies of its parent's channels, locks and queued marks, and none of its threads."""

import os
import weakref
from typing import Protocol


class _Inherited(Protocol):
    def forget_parent(self) -> None: ...


_inherited: weakref.WeakSet[_Inherited] = weakref.WeakSet()


def forget_in_child(owner: _Inherited) -> None:
    """Has `owner.forget_parent` called in each child, for as long as the owner lives."""
    _inherited.add(owner)


def _after_fork() -> None:
    for owner in list(_inherited):
        owner.forget_parent()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
