"""Snapshots and catalogues. The probe itself is the Rust client's."""

from collections.abc import Callable, Iterable
from datetime import datetime, timedelta
from typing import Any

import numpy as np
from numpy.typing import NDArray

from unseen import _native
from unseen import _values as values
from unseen._errors import SnapshotError
from unseen._values import Id
from unseen.results import SnapshotNamespace


class Catalog:
    """The posts that retrieval chooses from, as 8-byte hashes in the order given.

    A post's place is its row. Build a catalogue once, with the rows of your index, and use it for every user.
    It can be extended while other threads make masks over it.
    """

    __slots__ = ("_hashes",)

    def __init__(self, post_ids: Iterable[Id] = ()) -> None:
        self._hashes = _native.Catalog()
        self.extend(post_ids)

    def extend(self, post_ids: Iterable[Id]) -> None:
        """Adds posts after the last row. If one of the ids is refused, none is added."""
        integers = _integer_array(post_ids)
        if integers is None:
            ids = values.items(post_ids, "post_ids")
            self._hashes.extend_texts(
                each if type(each) is str else values.id_text(each, "post_ids") for each in ids
            )
        elif integers.dtype.kind == "u":
            self._hashes.extend_unsigned(np.require(integers, np.uint64, ["C_CONTIGUOUS", "ALIGNED"]))
        else:
            self._hashes.extend_signed(np.require(integers, np.int64, ["C_CONTIGUOUS", "ALIGNED"]))

    def __len__(self) -> int:
        return len(self._hashes)

    def __repr__(self) -> str:
        return f"<Catalog of {len(self)} posts>"


class Snapshot:
    """One user's filter, from `Client.get_snapshot`. It hides what `filter` would have at `taken_at`.

    It is stale from the user's next mark on, so pass what you retrieve with it to `take`.
    It never changes, threads can share it, and it can be pickled.
    """

    __slots__ = ("_probe",)
    _probe: _native.Snapshot

    def __init__(self) -> None:
        raise TypeError("a Snapshot comes from Client.get_snapshot or Snapshot.from_bytes")

    @classmethod
    def from_bytes(cls, data: bytes | bytearray | memoryview) -> "Snapshot":
        """Reads what `to_bytes` gave, in any of the clients. Malformed bytes raise SnapshotError."""
        if not isinstance(data, (bytes, bytearray, memoryview)):
            raise TypeError(f"data must be bytes, not {type(data).__name__}")
        snapshot = cls.__new__(cls)
        try:
            snapshot._probe = _native.Snapshot(bytes(data))
        except ValueError as error:
            raise SnapshotError(str(error)) from None
        return snapshot

    def to_bytes(self) -> bytes:
        """The snapshot, to cache or send on. Whoever has the bytes can test what the user has seen."""
        return self._probe.to_bytes()

    @property
    def taken_at(self) -> datetime:
        """When the server took it, by the server's clock."""
        return values.EPOCH + timedelta(microseconds=self._probe.taken_at_microseconds())

    @property
    def namespaces(self) -> list[SnapshotNamespace]:
        """The namespaces that it was asked for."""
        return [SnapshotNamespace(*fields) for fields in self._probe.namespaces()]

    def hides(self, post_id: Id) -> bool:
        """Whether it hides this post. For many posts, `hidden` is far faster."""
        return self._probe.hides(values.id_text(post_id, "post_id"))

    def hidden(
        self, catalog: Catalog, rows: "Iterable[int | np.integer[Any]] | None" = None
    ) -> NDArray[np.bool_]:
        """A mask that is True for each row of the catalogue that it hides. Other threads run meanwhile.

        With `rows`, the mask has an item for each of those instead. A row that the catalogue lacks raises
        IndexError, and so does a negative one, such as the -1 that Faiss pads a short result with.
        """
        if not isinstance(catalog, Catalog):
            raise TypeError(f"catalog must be an unseen.Catalog, not {type(catalog).__name__}")
        if rows is None:
            return self._probe.hidden(catalog._hashes)
        return self._probe.hidden_rows(catalog._hashes, _row_array(rows))

    def __reduce__(self) -> tuple[Callable[[bytes], "Snapshot"], tuple[bytes]]:
        return Snapshot.from_bytes, (self.to_bytes(),)

    def __repr__(self) -> str:
        names = ", ".join(namespace.name for namespace in self.namespaces)
        return f"<Snapshot of {names}, taken at {self.taken_at.isoformat()}>"


def _integer_array(given: object) -> NDArray[Any] | None:
    """The items of a flat array of integers, from numpy or a library that converts to it."""
    if not hasattr(given, "__array__") or np.ma.is_masked(given):
        return None
    array = np.asarray(given)
    return array if array.ndim == 1 and array.dtype.kind in "iu" else None


def _row_array(rows: Iterable[Any]) -> NDArray[np.uintp]:
    array = _integer_array(rows)
    if array is None:
        listed = list(values.items(rows, "rows"))
        for row in listed:
            if isinstance(row, bool) or not isinstance(row, (int, np.integer)):
                raise TypeError(f"rows: a row is an int, not {type(row).__name__}")
        try:
            array = np.array(listed, dtype=np.int64)
        except OverflowError:
            raise IndexError(f"the catalogue has no row {max(listed, key=abs)}") from None
    if len(array) > 0 and array.min() < 0:
        raise IndexError(f"the catalogue has no row {array.min()}")
    return np.require(array, np.uintp, ["C_CONTIGUOUS", "ALIGNED"])
