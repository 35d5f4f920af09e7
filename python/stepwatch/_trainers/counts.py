"""A batch's samples and tokens, from its shapes.

Nothing is read from a device, and no method of a batch's own class is called: a lazy batch would
load its fields again.
"""

import collections
import dataclasses
import inspect
import itertools
from collections.abc import Iterator, Mapping
from typing import Any

import torch

IGNORED_LABEL = -100
_CHANNELS = (1, 3, 4)
# A batch may hold much metadata, so only the first of its fields and of a list's items are read.
_MOST_FIELDS = 64
_MOST_ITEMS = 8


def fields_of(batch: Any) -> dict[Any, Any] | None:
    """What a dict, a UserDict such as transformers' BatchEncoding, or a dataclass has stored."""
    if isinstance(batch, collections.UserDict):
        batch = vars(batch).get("data")
    if not isinstance(batch, dict) and dataclasses.is_dataclass(type(batch)):
        batch = getattr(batch, "__dict__", None)
    if not isinstance(batch, dict):
        return None
    return dict(itertools.islice(dict.items(batch), _MOST_FIELDS))


class BatchCounter:
    def __init__(self, models: list[torch.nn.Module]) -> None:
        modules: list[Any] = [module for model in models for module in model.modules()]
        generating = [module for module in modules if _generates(module)]
        self.shifts_labels = any(not m.config.is_encoder_decoder for m in generating)
        self._has_decoder = any(m.config.is_encoder_decoder for m in generating)
        self._listed_examples: bool | None = None  # How the last clear batch was read.

    def count(self, batch: Any) -> dict[str, Any]:
        """Values for `Run.add`. "samples" is None if the batch can be read in several ways."""
        counts = self.tokens(fields_of(batch) or {}) if isinstance(batch, Mapping) else {}
        return counts if "samples" in counts else {"samples": self.samples(batch)} | counts

    def labelled(self, batch: Mapping[str, Any]) -> Any:
        """How many labels a loss is taken over."""
        labels = batch.get("shift_labels", batch.get("labels"))
        if self.shifts_labels and "shift_labels" not in batch and labels.ndim > 1:
            labels = labels[..., 1:]
        return (labels != IGNORED_LABEL).sum()

    def tokens(self, batch: Mapping[str, Any]) -> dict[str, Any]:
        labels = batch.get("shift_labels", batch.get("labels"))
        per_token = _is_ids(labels) and labels.ndim > 1
        names = [name for name, value in batch.items() if _names_ids(name) and _is_ids(value)]
        # These are the same tokens again, or are not trained on.
        names = [n for n in names if not (n.startswith(("prompt", "KL_")) and "input_ids" in names)]
        parts = [(batch[n], batch.get(n.replace("input_ids", "attention_mask"))) for n in names]
        parts = [(ids, mask if mask is not ids else None) for ids, mask in parts]
        if self._has_decoder and per_token:
            parts = [part for n, part in zip(names, parts, strict=True) if n != "decoder_input_ids"]
            parts.append((labels, labels != IGNORED_LABEL))
        is_flat = any(ids.ndim == 1 for ids, _ in parts)
        if not parts or (is_flat and _boundaries(batch) is None):
            return {}
        counts = {
            "samples": _sequences(batch, *parts[0]),
            "padded_tokens": sum(ids.numel() for ids, _ in parts),
            "tokens": sum(_real_tokens(ids, mask) for ids, mask in parts),
        }
        if per_token or (is_flat and _is_ids(labels)):
            counts["loss_tokens"] = self.labelled(batch)
        elif any(name in batch for name in ("labels", "label", "start_positions")):
            counts["loss_tokens"] = counts["samples"]  # The loss is a mean over examples.
        return counts

    def samples(self, batch: Any) -> int | None:
        """A list of tensors may hold examples, such as images, or whole batches."""
        if inspect.getattr_static(batch, "num_graphs", None) is not None:
            return int(batch.num_graphs)
        sizes = {listed: list(_sizes(batch, listed, top=True)) for listed in (False, True)}
        clear = {listed: each[0] for listed, each in sizes.items() if len(set(each)) == 1}
        if not clear and _is_flat(batch) and (each := sizes[False]):
            # A few fields may be shared by all examples.
            return each[0] if 2 * each.count(each[0]) > len(each) else None
        if len(clear) == 1:
            (self._listed_examples,) = clear
        elif isinstance(batch, list | tuple) and batch and len(set(clear.values())) == 1:
            self._listed_examples = _holds_examples(batch, True) or self._listed_examples
        if len(set(clear.values())) == 1:
            return next(iter(clear.values()))
        if self._listed_examples is not None:
            return clear.get(self._listed_examples)
        return None


def _generates(module: Any) -> bool:
    """Whether it is a transformers model that predicts each token from those before it."""
    can = callable(getattr(type(module), "can_generate", None)) and module.can_generate()
    return bool(can) and not type(module).__name__.endswith("ForMaskedLM")


def _is_ids(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and value.ndim > 0 and not value.is_floating_point()


def _names_ids(name: object) -> bool:
    return isinstance(name, str) and ("input_ids" in name or name in ("chosen", "rejected"))


def _real_tokens(ids: torch.Tensor, mask: Any) -> Any:
    has_mask = isinstance(mask, torch.Tensor) and mask.shape == ids.shape
    return (mask != 0).sum() if has_mask else ids.numel()


def _boundaries(batch: Mapping[str, Any]) -> torch.Tensor | None:
    found = (batch.get(name) for name in ("cu_seq_lens_q", "cu_seqlens", "cu_seq_lens"))
    return next((each for each in found if isinstance(each, torch.Tensor)), None)


def _sequences(batch: Mapping[str, Any], ids: torch.Tensor, mask: Any) -> Any:
    """One for each row, or for each of the sequences that are packed into it."""
    if (boundaries := _boundaries(batch)) is not None:
        return (boundaries.diff() > 0).sum()
    positions = batch.get("position_ids")
    if not isinstance(positions, torch.Tensor) or positions.shape != ids.shape or ids.ndim != 2:
        return ids.size(0)
    restarts = (positions[:, 1:] == 0) & (positions[:, :-1] != 0)
    if isinstance(mask, torch.Tensor) and mask.shape == ids.shape:
        restarts &= (mask[:, 1:] != 0) & (mask[:, :-1] != 0)
    return restarts.sum() + ids.size(0)


def _is_flat(batch: Any) -> bool:
    fields = batch if isinstance(batch, list | tuple) else (fields_of(batch) or {}).values()
    return isinstance(batch, Mapping | list | tuple) and not any(
        isinstance(field, Mapping | list | tuple)
        for field in itertools.islice(fields, _MOST_FIELDS)
    )


def _has_shape(node: Any) -> bool:
    return hasattr(type(node), "shape")


def _sizes(node: Any, listed: bool, top: bool = False) -> Iterator[int]:
    """Of each field, if lists that could be either hold examples (`listed`) or batches."""
    if _has_shape(node):
        yield from node.shape[:1]
    elif (fields := fields_of(node)) is not None:
        for field in fields.values():
            yield from _sizes(field, listed)
    elif isinstance(node, list | tuple) and node:
        holds_examples = _holds_examples(node, top)
        if holds_examples or (listed and holds_examples is None):
            yield len(node)
        else:
            for field in node[:_MOST_ITEMS]:
                yield from _sizes(field, listed)


def _holds_examples(items: list[Any] | tuple[Any, ...], top: bool) -> bool | None:
    """None if that cannot be told from the list alone."""
    if hasattr(items, "_fields"):
        return False
    items = items[:_MOST_FIELDS]
    if len(set(map(_has_shape, items))) > 1:
        return False
    if all(map(_is_uncollated, items)):
        return True
    first = items[0]
    if isinstance(first, str | bytes | int | float) or hasattr(type(first), "getpixel"):
        return not any(isinstance(item, Mapping | list | tuple) for item in items)
    if not _has_shape(first):
        return False if top and isinstance(first, list | tuple) and len(items) <= 4 else None
    shapes = [tuple(item.shape) for item in items]
    if len({len(shape) for shape in shapes}) > 1 or len(shapes[0]) > 3:
        return False
    are_images = len(shapes[0]) == 3 and all(shape[0] in _CHANNELS for shape in shapes)
    if len({shape[:1] for shape in shapes}) > 1 or not shapes[0]:
        return None if top and len(items) <= 2 else True
    if are_images and len(items) > 4:
        return True
    # DataLoader makes a list of a dataset's fields, which are few or differ in shape.
    are_fields = top and not are_images and (len(items) <= 4 or len(set(shapes)) > 1)
    return False if are_fields else None


def _is_uncollated(item: Any) -> bool:
    """Such as an image and its label. DataLoader would have made the label a tensor."""
    parts = item[:_MOST_ITEMS] if isinstance(item, list | tuple) else ()
    return any(map(_has_shape, parts)) and any(isinstance(p, int | float) for p in parts)
