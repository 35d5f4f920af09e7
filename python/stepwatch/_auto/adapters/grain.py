"""Each fetch from one of Grain's iterators as the phase "data". The step's call has the counts."""

from typing import Any

from ..adapter import Adapter

adapter = Adapter("grain")


def _time_fetches(iterator: type) -> None:
    # A class with no module to be found in is pickled whole for the workers, so it gets no hook.
    is_importable = iterator.__module__ != "__main__" and "<" not in iterator.__qualname__
    if is_importable and "__next__" in vars(iterator):
        adapter.phase(iterator, "__next__", "data")


@adapter.guarded
def hook_loader(module: Any) -> None:
    _time_fetches(module.DataLoaderIterator)


@adapter.guarded
def hook_datasets(module: Any) -> None:
    """Each transformation has an iterator class of its own. Nested fetches are one phase."""
    base = module.DatasetIterator
    waiting = list(base.__subclasses__())
    while waiting:
        waiting += (iterator := waiting.pop()).__subclasses__()
        _time_fetches(iterator)
    inherited = vars(base).get("__init_subclass__")

    def on_subclass(iterator: Any, /, **options: Any) -> None:
        if inherited:
            inherited.__func__(iterator, **options)
        else:
            super(base, iterator).__init_subclass__(**options)
        _time_fetches(iterator)

    base.__init_subclass__ = classmethod(on_subclass)
