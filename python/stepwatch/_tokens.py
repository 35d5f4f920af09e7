"""Bits per byte for any tokenizer: its vocabulary for the core, and sums on the user's device."""

import json
import math
import sys
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from . import _core
from ._core import Spelling

_Vocabulary = list[tuple[bytes, Spelling]]


class _Table(tuple[int, ...]):
    """Keeps its copy on each device, so that it is sent there once."""

    @cached_property
    def copies(self) -> dict[object, Any]:
        return {}

    def __reduce__(self) -> tuple[Any, ...]:
        return _Table, (tuple(self),)


def bytes_per_token(tokenizer: object, *, count_special: bool = False) -> tuple[int, ...]:
    """How many bytes of text each token stands for, by id.

    `tokenizer` is from transformers, tokenizers, sentencepiece or tiktoken, or is a list of each
    token's bytes with None for a special one. A special token has no bytes, or one with
    `count_special`.
    """
    return _Table(_core.bytes_per_token(_vocabulary(tokenizer), count_special))


def _vocabulary(tokenizer: Any) -> _Vocabulary:
    if hasattr(tokenizer, "backend_tokenizer"):
        special = {tokenizer.convert_tokens_to_ids(text) for text in tokenizer.all_special_tokens}
        return _of_tokenizers(tokenizer.backend_tokenizer, special)
    if hasattr(tokenizer, "get_added_tokens_decoder"):
        return _of_tokenizers(tokenizer, set())
    if hasattr(tokenizer, "id_to_piece"):
        return _of_sentencepiece(tokenizer)
    if hasattr(tokenizer, "decode_single_token_bytes"):
        return _of_tiktoken(tokenizer)
    if isinstance(tokenizer, Sequence) and not isinstance(tokenizer, str | bytes):
        return [_of_bytes(number, token) for number, token in enumerate(tokenizer)]
    raise TypeError(
        f"the vocabulary of a {type(tokenizer).__name__} cannot be read; pass a tokenizer backed "
        "by tokenizers, sentencepiece or tiktoken, or a list of each token's bytes"
    )


def _of_bytes(number: int, token: object) -> tuple[bytes, Spelling]:
    if token is None:
        return b"", Spelling.special
    if not isinstance(token, bytes | bytearray):
        raise TypeError(f"token {number} must be bytes, or None if it is special, not {token!r}")
    return bytes(token), Spelling.raw


def _of_tokenizers(tokenizer: Any, special: set[int]) -> _Vocabulary:
    described = json.loads(tokenizer.to_str())
    model = described["model"]
    spelling = _spelling(described)
    ids = tokenizer.get_vocab(with_added_tokens=False)
    tokens = {number: (text.encode(), spelling) for text, number in ids.items()}
    for added in described["added_tokens"]:
        if added["special"]:
            special.add(added["id"])
        # An added token is matched against the text itself, before any byte is respelled.
        plain = Spelling.raw if spelling == Spelling.byte_level else spelling
        tokens[added["id"]] = added["content"].encode(), plain
    special.add(model.get("unk_id", ids.get(model.get("unk_token"))))
    tokens |= dict.fromkeys(special & tokens.keys(), (b"", Spelling.special))
    return [tokens.get(n, (b"", Spelling.raw)) for n in range(max(tokens, default=-1) + 1)]


def _spelling(described: dict[str, Any]) -> Spelling:
    model = described["model"]
    stages = json.dumps([described[part] for part in ("normalizer", "pre_tokenizer", "decoder")])
    if not model.get("continuing_subword_prefix") and not model.get("end_of_word_suffix"):
        if '"ByteLevel"' in stages:
            return Spelling.byte_level
        if json.dumps("\u2581") in stages or model.get("byte_fallback"):
            return Spelling.sentencepiece
    raise ValueError(
        f"this {model['type']} tokenizer's tokens do not spell out the text's bytes, as byte-level "
        "and SentencePiece tokens do; count the text's bytes yourself and pass bytes= to step()"
    )


def _of_sentencepiece(model: Any) -> _Vocabulary:
    return [
        (b"", Spelling.special)
        if model.is_control(number) or model.is_unknown(number)
        else (model.id_to_piece(number).encode(), Spelling.sentencepiece)
        for number in range(model.get_piece_size())
    ]


def _of_tiktoken(encoding: Any) -> _Vocabulary:
    vocabulary = [(b"", Spelling.raw)] * encoding.n_vocab  # Some ids are unused.
    for token in encoding.token_byte_values():
        vocabulary[encoding.encode_single_token(token)] = token, Spelling.raw
    for text in encoding.special_tokens_set:
        vocabulary[encoding.encode(text, allowed_special="all")[0]] = b"", Spelling.special
    return vocabulary


def nats_and_bytes(losses: Any, targets: Any, table: Any, *, mask: Any = None) -> dict[str, Any]:
    """Sums per-token losses and their targets' bytes, for `run.step(**nats_and_bytes(...))`.

    A target is in neither sum if it is negative, has no bytes in `table`, or `mask` is false
    there. The sums stay on the device of `losses`, and nothing waits for it.
    """
    arrays = _arrays_like(losses)
    xp = arrays.xp
    losses, targets = arrays.floats(losses), arrays.integers(targets)
    losses = _shaped_like(targets, "losses", losses)
    counted = targets >= 0
    if mask is not None:
        counted = counted & (_shaped_like(targets, "mask", arrays.array(mask)) != 0)
    sizes = arrays.table(table)
    if len(sizes) == 0:
        raise ValueError("the table is empty")
    beyond = counted & (targets >= len(sizes))
    if arrays.on_host and beyond.any():
        first = int(targets[beyond][0])
        raise ValueError(f"the target {first} is beyond the table of {len(sizes)} tokens")
    counted = counted & ~beyond
    sizes = xp.where(counted, sizes[xp.where(counted, targets, 0)], 0)
    # Selected, never multiplied by the mask: the loss at a masked target may be NaN. To raise for
    # a target on a device would be to wait for it, so the run is told with a NaN instead.
    nats = xp.where(beyond, math.nan, xp.where(sizes > 0, losses, 0.0))
    return {"nats": nats.sum(), "bytes": sizes.sum()}


def _shaped_like(targets: Any, name: str, array: Any) -> Any:
    flat = 1 in (array.ndim, targets.ndim) and math.prod(array.shape) == math.prod(targets.shape)
    if array.shape != targets.shape and not flat:
        raise ValueError(
            f"{name} has the shape {tuple(array.shape)} and targets {tuple(targets.shape)}; "
            "pass one for each target, not their mean"
        )
    return array.reshape(targets.shape)


class _NumPy:
    """What differs between the array libraries."""

    def __init__(self, xp: Any) -> None:
        self.xp = xp
        self.on_host = True
        self.place: object = xp.__name__

    def array(self, values: Any) -> Any:
        return self.xp.asarray(values)

    def floats(self, values: Any) -> Any:
        return self.array(values).astype(float)

    def integers(self, values: Any) -> Any:
        array = self.array(values)
        _check_ids(array.dtype.kind in "iu", array.dtype)
        return array.astype(int)

    def table(self, table: Any) -> Any:
        if not isinstance(table, _Table):
            return self.array(table)
        if self.place not in table.copies:
            table.copies[self.place] = self.constant(table)
        return table.copies[self.place]

    def constant(self, table: _Table) -> Any:
        return self.array(table)


class _Jax(_NumPy):
    def __init__(self) -> None:
        super().__init__(sys.modules["jax"].numpy)
        self.on_host = False

    def constant(self, table: _Table) -> Any:
        # A tracer must not outlive its trace.
        with sys.modules["jax"].ensure_compile_time_eval():
            return self.array(sys.modules["numpy"].asarray(table))


class _Torch(_NumPy):
    def __init__(self, losses: Any) -> None:
        super().__init__(sys.modules["torch"])
        self.on_host = losses.is_cpu and not self.xp.compiler.is_compiling()
        self.place = losses.device

    def array(self, values: Any) -> Any:
        tensor = self.xp.as_tensor(values).detach()
        return tensor.to(self.place, non_blocking=tensor.is_cpu)

    def floats(self, values: Any) -> Any:
        tensor = values.detach()
        return tensor.double() if tensor.is_cpu or tensor.is_cuda else tensor.float()

    def integers(self, values: Any) -> Any:
        tensor = self.array(values)
        _check_ids(not tensor.is_floating_point() and tensor.dtype != self.xp.bool, tensor.dtype)
        return tensor.long()


def _check_ids(are_integers: bool, dtype: object) -> None:
    if not are_integers:
        raise TypeError(f"targets must be token ids, not {dtype}; the losses come first")


def _arrays_like(losses: Any) -> _NumPy:
    if "torch" in sys.modules and isinstance(losses, sys.modules["torch"].Tensor):
        return _Torch(losses)
    if "jax" in sys.modules and isinstance(losses, sys.modules["jax"].Array):
        return _Jax()
    if "numpy" in sys.modules and hasattr(losses, "__array__"):
        return _NumPy(sys.modules["numpy"])
    raise TypeError(f"losses must be a torch, JAX or NumPy array, not a {type(losses).__name__}")
