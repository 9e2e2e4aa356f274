"""Whether packed weights have changed, without reading them.

Version counters miss writes through `.data`, NumPy and DLPack. But every writer must ask the storage for a
mutable pointer, and a copy-on-write storage stops being one when it is asked. A storage is *sealed* by making
a lazy clone and dropping it, which copies and moves nothing. While the seal holds, nothing can have been
written, provided that nobody had a pointer already. Where no seal vouches for a weight, its hash decides.
"""

from collections import Counter
from collections.abc import Sequence
from typing import Any
from weakref import WeakKeyDictionary, WeakSet

import torch

from tenfold import _compiler
from tenfold.pytorch.tensors import bytes_of

_is_sealed = torch._C._is_cow_tensor
_address = torch.Tensor.const_data_ptr


class _Seals:
    """Graphs may share a weight, so each must be able to tell that another has sealed it anew."""

    def __init__(self) -> None:
        self.count = 0
        self._numbers: WeakKeyDictionary[Any, int] = WeakKeyDictionary()
        self._foreign: WeakSet[Any] = WeakSet()

    def number(self, weight: Any) -> int | None:
        """Of the seal that holds, if one does."""
        return self._numbers.get(weight.untyped_storage()) if _is_sealed(weight) else None

    def mark(self, weight: Any) -> bool:
        """Makes it copy-on-write, which vouches for nothing yet. Fails if PyTorch does not own the memory."""
        storage = weight.untyped_storage()
        if not _is_sealed(weight) and storage not in self._foreign:
            self.count += 1
            self._numbers.pop(storage, None)
            try:
                torch._lazy_clone(weight.detach())
            except RuntimeError:
                self._foreign.add(storage)
        return bool(_is_sealed(weight))

    def seal(self, weight: Any) -> None:
        if self.mark(weight):
            self._numbers.setdefault(weight.untyped_storage(), self.count)


_seals = _Seals()
can_be_sealed = _seals.mark


def _held_elsewhere(weights: Sequence[Any]) -> set[Any]:
    """The storages with a holder besides these weights and their bases.

    It may be a NumPy array or a DLPack tensor, which has its pointer already.
    """
    tensors = {id(weight): weight for weight in weights}
    views = Counter(id(weight._base) for weight in tensors.values())
    tensors |= {id(weight._base): weight._base for weight in weights if weight._base is not None}
    known = Counter(tensor.untyped_storage() for tensor in tensors.values())
    # Python's own object holds each once more.
    held = {each for each, count in known.items() if torch._C._storage_Use_Count(each._cdata) > count + 1}
    return held | {
        each.untyped_storage() for key, each in tensors.items() if each._use_count() > views[key] + 1
    }


class Watch:
    """Remembers the contents that some weights have now. It keeps none of them alive."""

    def __init__(self, weights: Sequence[Any]) -> None:
        self._numbers = self._seal(weights)
        self._digests = [_compiler.digest(bytes_of(weight)) for weight in weights]
        self._addresses = list(map(_address, weights))
        self._count: int | None = None  # Of all seals, when these were last found whole.

    @property
    def unsealed(self) -> list[int]:
        """The places of the weights that each check must read."""
        return [place for place, number in enumerate(self._numbers) if number is None]

    def is_intact(self, weights: Sequence[Any]) -> bool:
        """The quick check. If it fails, `changed` decides."""
        return (
            all(map(_is_sealed, weights))
            and self._count == _seals.count
            and list(map(_address, weights)) == self._addresses
        )

    def changed(self, weights: Sequence[Any]) -> list[int]:
        """The places of those that differ. Only one thread at a time may ask any watch."""
        numbers, addresses = self._seal(weights), list(map(_address, weights))
        places = [
            place
            for place, (number, address) in enumerate(zip(numbers, addresses, strict=True))
            if (number is None or (number, address) != (self._numbers[place], self._addresses[place]))
            and _compiler.digest(bytes_of(weights[place])) != self._digests[place]
        ]
        self._count = None
        if not places:
            self._numbers, self._addresses = numbers, addresses
            self._count = None if None in numbers else _seals.count
        return places

    @staticmethod
    def _seal(weights: Sequence[Any]) -> list[int | None]:
        held = _held_elsewhere(weights)
        for weight in weights:
            if weight.untyped_storage() not in held:
                _seals.seal(weight)
        return list(map(_seals.number, weights))
