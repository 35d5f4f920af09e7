"""The bytes-per-token table against real tokenizers, and the sums in each array library."""

import io
import math
import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import sentencepiece
import tiktoken
import tokenizers
import torch

from stepwatch import bytes_per_token, nats_and_bytes

TEXT = "Hello, wörld!  Привет, 世界。 مرحبا 🙂👩‍👩‍👧 tabs\tand\nlines \u00ad\x00\x7f"
SIZE = len(TEXT.encode())
LN2 = math.log(2)
libraries = pytest.mark.parametrize("array", [np.asarray, torch.tensor, jnp.asarray])


def plain(sums):
    return {name: value.item() for name, value in sums.items()}


@pytest.fixture(scope="module")
def gpt2():
    from transformers import AutoTokenizer

    return AutoTokenizer.from_pretrained("openai-community/gpt2")


@pytest.fixture(scope="module")
def pieces():
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(["Hello wörld, and the other lines", "Привет and tabs"] * 20),
        model_writer=model,
        vocab_size=310,
        model_type="bpe",
        byte_fallback=True,
        add_dummy_prefix=False,
        remove_extra_whitespaces=False,
        normalization_rule_name="identity",
        minloglevel=2,
        num_threads=1,
    )
    return sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())


def test_gpt2s_table_adds_up_to_the_texts_utf8_length(gpt2):
    table = bytes_per_token(gpt2)
    assert sum(table[token] for token in gpt2.encode(TEXT)) == SIZE
    assert len(table) == 50257
    assert table[gpt2.eos_token_id] == 0
    assert bytes_per_token(gpt2.backend_tokenizer, count_special=True) == (*table[:-1], 1)


def test_an_added_token_counts_its_own_text(gpt2):
    tokenizer = tokenizers.Tokenizer.from_str(gpt2.backend_tokenizer.to_str())
    tokenizer.add_tokens(["wörld!  "])
    table = bytes_per_token(tokenizer)
    ids = tokenizer.encode(TEXT).ids
    assert 50257 in ids
    assert sum(table[token] for token in ids) == SIZE


def test_tiktoken_agrees_with_gpt2_and_unused_ids_have_no_bytes(gpt2):
    kept = [*range(33, 127), *range(161, 173), *range(174, 256)]
    moved = [byte for byte in range(256) if byte not in kept]
    byte_of = {chr(b): b for b in kept} | {chr(256 + i): b for i, b in enumerate(moved)}
    ranks = {bytes(map(byte_of.get, text)): n for text, n in gpt2.get_vocab().items() if n < 50256}
    encoding = tiktoken.Encoding(
        "gpt2", pat_str=r" ?\S+|\s+", mergeable_ranks=ranks, special_tokens={"<|end|>": 50258}
    )
    table = bytes_per_token(encoding, count_special=True)
    assert sum(table[token] for token in encoding.encode(TEXT)) == SIZE
    assert table == (*bytes_per_token(gpt2)[:-1], 0, 0, 1)


def test_sentencepiece_with_byte_fallback(pieces):
    table = bytes_per_token(pieces)
    ids = pieces.encode(TEXT, add_bos=True, add_eos=True)
    assert any(map(pieces.is_byte, ids))
    assert sum(table[token] for token in ids) == SIZE
    assert table[pieces.unk_id()] == 0


def test_the_same_pieces_in_a_tokenizers_model(pieces):
    vocabulary = [(pieces.id_to_piece(n), pieces.get_score(n)) for n in range(len(pieces))]
    tokenizer = tokenizers.Tokenizer(tokenizers.models.Unigram(vocabulary, 0, byte_fallback=True))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Metaspace(prepend_scheme="never")
    tokenizer.add_special_tokens(["<s>", "</s>"])
    assert bytes_per_token(tokenizer) == bytes_per_token(pieces)


def test_a_tokenizer_whose_bytes_are_unknown_is_refused():
    wordpiece = tokenizers.models.WordPiece({"[UNK]": 0, "a": 1, "##b": 2}, unk_token="[UNK]")
    with pytest.raises(ValueError, match=r"WordPiece.*do not spell"):
        bytes_per_token(tokenizers.Tokenizer(wordpiece))
    with pytest.raises(TypeError, match="token 1 must be bytes"):
        bytes_per_token([b"a", "b"])
    with pytest.raises(TypeError, match="vocabulary of a str"):
        bytes_per_token("gpt2")


@libraries
@pytest.mark.parametrize(("count_special", "bpb"), [(False, 1.0), (True, 8 / 5)])
def test_an_end_of_text_token_is_in_neither_sum(open_run, records, array, count_special, bpb):
    table = bytes_per_token([b"abcd", None], count_special=count_special)
    with open_run() as run:
        run.step(**nats_and_bytes(array([4 * LN2, 4 * LN2]), array([0, 1]), table))
    assert records[-1]["bpb/global"] == pytest.approx(bpb)


def test_a_lone_continuation_byte_is_one_byte(open_run, records, gpt2, pieces):
    with open_run(log_every=1) as run:
        for tokenizer, token in [
            ([b"\x80"], 0),
            (gpt2, gpt2.convert_tokens_to_ids("\u0122")),
            (pieces, pieces.piece_to_id("<0x80>")),
        ]:
            table = bytes_per_token(tokenizer)
            run.step(**nats_and_bytes(np.array([8 * LN2]), np.array([token]), table))
    assert [record["bpb/global"] for record in records] == pytest.approx([8, 8, 8])


TABLE = bytes_per_token([b"a", b"bcd", None])
LOSSES = [[1.0, math.nan, 2.0], [math.inf, math.nan, 4.0]]
TARGETS = [[0, -100, 1], [2, 999, 1]]
MASK = [[1, 1, 1], [1, 0, 1]]


@libraries
def test_losses_at_masked_targets_do_not_leak(array):
    for losses in (array(LOSSES), array(LOSSES).reshape(-1)):
        sums = nats_and_bytes(losses, array(TARGETS), TABLE, mask=array(MASK))
        assert plain(sums) == {"nats": 7.0, "bytes": 7}
    assert math.isnan(nats_and_bytes(array([math.nan]), array([0]), TABLE)["nats"])


def test_under_jit_and_after_it():
    table = bytes_per_token([b"a", b"bcd", None])
    arrays = jnp.array(LOSSES), jnp.array(TARGETS), jnp.array(MASK)

    def sums(losses, targets, mask, table=table):
        return nats_and_bytes(losses, targets, table, mask=mask)

    results = jax.jit(sums)(*arrays), sums(*arrays), jax.jit(sums)(*arrays, jnp.array(table))
    assert [plain(result) for result in results] == [{"nats": 7.0, "bytes": 7}] * 3
    assert pickle.loads(pickle.dumps(table)) == (1, 3, 0)


def test_torch_reads_nothing_back_from_a_device():
    # Any read of a meta tensor raises.
    losses = torch.empty(2, 3, device="meta", requires_grad=True)
    sums = nats_and_bytes(losses, torch.tensor(TARGETS, device="meta"), TABLE)
    assert all(s.is_meta and s.ndim == 0 and not s.requires_grad for s in sums.values())


def test_narrow_types_are_widened_first():
    for losses, targets in [
        (torch.ones(1001, dtype=torch.bfloat16), torch.ones(1001, dtype=torch.uint8)),
        (jnp.ones(1001, jnp.bfloat16), jnp.ones(1001, jnp.uint16)),
    ]:
        assert plain(nats_and_bytes(losses, targets, TABLE)) == {"nats": 1001, "bytes": 3003}


def test_a_target_beyond_the_table_is_never_passed_over():
    for array in (np.asarray, torch.tensor):
        with pytest.raises(ValueError, match="target 3 is beyond the table of 3"):
            nats_and_bytes(array([1.0]), array([3]), TABLE)
    assert math.isnan(nats_and_bytes(jnp.array([1.0]), jnp.array([3]), TABLE)["nats"])


@libraries
def test_a_mean_loss_and_swapped_arguments_are_refused(array):
    with pytest.raises(ValueError, match="not their mean"):
        nats_and_bytes(array(1.0), array([0, 1]), TABLE)
    with pytest.raises(TypeError, match="losses come first"):
        nats_and_bytes(array([0, 1]), array([1.0, 2.0]), TABLE)
