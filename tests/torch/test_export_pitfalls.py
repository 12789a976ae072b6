"""Taggers that `ortops.torch.export` could easily get wrong, or refuse without need."""

import warnings

import numpy as np
import pytest

import ortops

torch = pytest.importorskip("torch")
torchcrf = pytest.importorskip("torchcrf")
pytestmark = [pytest.mark.extras, pytest.mark.filterwarnings("ignore")]

from torch import nn  # noqa: E402
from torch.nn import functional  # noqa: E402
from torch.nn.utils import rnn  # noqa: E402

from ortops.torch import export  # noqa: E402
from tests.torch.taggers import LABELS, TAGS, Tagger, batch, decoded  # noqa: E402

IDS, MASK = batch(2, 9, 4)


def tagger(forward, **options):
    return type("Mine", (Tagger,), {"forward": forward, "__module__": __name__})(**options)


def export_and_warnings(model, sample, **options):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        exported = export(model, sample, **options)
    return exported, "\n".join(str(each.message) for each in caught)


def by_words(model):
    """The tags of IDS, where each word's embedding is its scores."""
    return model.crf.decode(model.embed(IDS), MASK)


def packed_scores(self, ids, mask):
    steps = 1 if self.rnn.batch_first else 0
    return self.packed(self.embed(ids), mask.sum(steps), enforce_sorted=False)


def word_scores(self, ids, mask):
    return self.embed(ids)


@pytest.mark.parametrize("lengths", [(5, 3), (3, 2, 1), (4,)])
@pytest.mark.parametrize("turn", [torch.clone, torch.t])
def test_batch_axis_is_that_of_the_scores_not_of_the_layer(lengths, turn):
    model = tagger(packed_scores, batch_first=turn is torch.clone)
    model.crf.batch_first = False
    exported = export(model, tuple(map(turn, batch(*lengths))))
    scores = model(turn(IDS), turn(MASK))
    expected = model.crf.decode(scores if turn is torch.t else scores.transpose(0, 1), MASK.t())
    (path,) = ortops.session(exported).run(
        ["path"], {"ids": turn(IDS).numpy(), "mask": turn(MASK).numpy()}
    )
    assert [row[keep].tolist() for row, keep in zip(path, MASK.numpy(), strict=True)] == expected


def test_batch_axis_that_nothing_tells():
    model = tagger(word_scores, batch_first=False)
    with pytest.raises(ValueError, match=r"which axis of the scores \[2, 5, 5\].*time_major=False"):
        export(model, batch(5, 3))
    exported = export(model, batch(5, 3), time_major=False)
    model.crf.batch_first = True
    assert decoded(exported, MASK, ids=IDS) == by_words(model)


def test_mask_that_marks_padding():
    model = tagger(lambda self, ids, pad_mask: self.embed(ids))
    ids, mask = batch(5, 3)
    exported, said = export_and_warnings(model, (ids, ~mask), invert_mask=True)
    assert decoded(exported, MASK, ids=IDS, pad_mask=~MASK) == by_words(model)
    assert not said

    model = tagger(word_scores)
    with pytest.raises(ValueError, match=r"'mask' is false at the start.*invert_mask=True"):
        export(model, (ids, ~mask))
    always_padded = functional.pad(ids, (0, 1)), ~functional.pad(mask, (0, 1))
    with pytest.raises(ValueError, match="pass invert_mask=True"):
        export(model, always_padded)
    with pytest.raises(ValueError, match="Leave that out"):
        export(model, (ids, mask), invert_mask=True)


def test_mask_that_forward_inverts_is_not_inverted_again():
    model = tagger(lambda self, ids, mask: self.tags(ids, ~mask))
    ids, mask = batch(5, 3)
    exported = export(model, (ids, ~mask))
    (path,) = ortops.session(exported).run(["path"], {"ids": IDS.numpy(), "mask": ~MASK.numpy()})
    assert path[1].tolist() == by_words(model)[1]
    with pytest.raises(ValueError, match="no mask to invert"):
        export(model, (ids, ~mask), invert_mask=True)


@pytest.mark.parametrize(
    ("after", "differs"),
    [
        (lambda rows: [row[1:] for row in rows], True),
        (lambda rows: [row[:-1] for row in rows], True),
        (lambda rows: [torch.Tensor(row) + 1 for row in rows], True),
        (lambda rows: {"tags": [[tag + 1 for tag in row] for row in rows]}, True),
        (lambda rows: [[LABELS[tag] for tag in row] for row in rows], False),
        (lambda rows: (0.5, rnn.pad_sequence(list(map(torch.tensor, rows)), True, -1)), False),
        (lambda rows: [(row, 0.5) for row in rows], False),
    ],
)
def test_tags_changed_after_decoding(after, differs):
    model = tagger(lambda self, ids, mask: after(self.tags(ids, mask)))
    if differs:
        with pytest.raises(ValueError, match="forward returns other tags"):
            export(model, batch(5, 3))
    exported = export(model, batch(5, 3), layer_tags=differs)
    assert decoded(exported, MASK, ids=IDS) == by_words(model)


def test_renumbering_of_a_tag_that_no_sample_gets():
    def forward(self, ids, mask):
        scores = self.embed(ids) - 1000 * torch.eye(TAGS)[4]
        return [[tag % 4 for tag in row] for row in self.crf.decode(scores, mask)]

    with pytest.raises(ValueError, match="forward returns other tags"):
        export(tagger(forward), batch(5, 3))


def test_cap_on_the_length(caplog):
    def branches(self, ids, mask):
        if ids.size(1) > 100:
            return self.tags(ids[:, :100], mask[:, :100])
        return self.tags(ids, mask)

    with pytest.raises(ValueError, match="If forward caps the length"):
        export(tagger(branches), batch(5, 3))

    model = tagger(lambda self, ids, mask: self.tags(ids[:, :100], mask[:, :100]))
    exported = export(model, batch(5, 3))
    assert "only 100 of" in caplog.text
    ids, mask = batch(120)
    (path,) = ortops.session(exported).run(["path"], {"ids": ids.numpy(), "mask": mask.numpy()})
    assert path.tolist() == model(ids, mask)


@pytest.mark.parametrize(
    "pool",
    [
        lambda c: functional.max_pool1d(c, c.size(2)),
        lambda c: functional.avg_pool1d(c, kernel_size=c.shape[-1]),
        lambda c: functional.max_pool2d(c[..., None], (c.size(2), 1)),
    ],
)
def test_pooling_over_all_characters(pool):
    def forward(self, chars, mask):
        words = pool(self.embed(chars).flatten(0, 1).transpose(1, 2))
        words = words.reshape(chars.size(0), chars.size(1), TAGS)
        return self.crf.decode(self.packed(words, mask.sum(1), enforce_sorted=False), mask)

    model = tagger(forward)
    exported = export(model, (torch.randint(50, (2, 5, 6)), batch(5, 3)[1]))
    chars = torch.randint(50, (3, 9, 11))
    assert decoded(exported, MASK, chars=chars) == model(chars, MASK)


@pytest.mark.parametrize("make", [torch.LongTensor, torch.Tensor, torch.tensor])
def test_lengths_as_a_list(make):
    def forward(self, ids, lengths):
        mask = torch.arange(max(lengths)).expand(len(lengths), -1) < make(lengths).unsqueeze(1)
        scores = self.packed(self.embed(ids), make(lengths), enforce_sorted=False)
        return self.crf.decode(scores, mask)

    model = tagger(forward)
    exported = export(model, (batch(5, 3)[0], [5, 3]))
    assert decoded(exported, MASK, ids=IDS, lengths=[2, 9, 4]) == model(IDS, [2, 9, 4])


def test_loop_over_a_list_is_named_and_the_call_of_export_is_not():
    def forward(self, ids, lengths):
        return self.tags(ids, torch.stack([torch.arange(ids.size(1)) < n for n in lengths]))

    with pytest.raises(ValueError, match="lengths is a list") as refusal:
        export(tagger(forward), (batch(5, 3)[0], [5, 3]))
    assert "export(" not in str(refusal.value)


@pytest.mark.parametrize(
    "returned",
    [
        lambda scores, mask: (scores, mask),
        lambda scores, mask: (mask.long(), scores),
        lambda scores, mask: (scores, mask.sum(1)),
        lambda scores, mask: {"logits": scores, "mask": mask.float(), "best": scores.argmax(2)},
    ],
)
def test_mask_that_forward_returns(returned):
    model = tagger(lambda self, ids: returned(self.embed(ids), ids != 0))
    (path,) = ortops.session(export(model, batch(5, 3)[:1])).run(["path"], {"ids": IDS.numpy()})
    assert path.tolist() == [row + [0] * (9 - len(row)) for row in by_words(model)]


def test_words_are_refused_only_if_read():
    sample = (*batch(2, 1), [["a", "b"], ["c"]])
    model = tagger(lambda self, ids, mask, words: (words, self.tags(ids, mask)))
    assert decoded(export(model, sample), MASK, ids=IDS) == by_words(model)
    with pytest.raises(TypeError, match="words is a list that forward reads"):
        export(tagger(lambda self, ids, mask, words: self.tags(ids + len(words), mask)), sample)


class DecodesInForward(nn.Module):
    def __init__(self, tags, batch_first):
        super().__init__()
        self.w = nn.Parameter(torch.empty(tags, tags))

    def forward(self, scores, mask):
        twin = torchcrf.CRF(TAGS, batch_first=True)
        twin.transitions.data = self.w.data
        twin.start_transitions.data = twin.end_transitions.data = torch.zeros(TAGS)
        return twin.decode(scores, mask)


def test_layer_that_decodes_in_its_forward():
    def forward(self, ids, mask):
        return self.embed(ids), self.crf(self.embed(ids), mask)

    model = tagger(forward, layer=DecodesInForward)
    right, wrong = ortops.transitions.pack(model.crf.w), ortops.transitions.pack(model.crf.w.T)
    exported, said = export_and_warnings(model, batch(5, 3), transition=right, layer=model.crf)
    assert decoded(exported, MASK, ids=IDS) == model(IDS, MASK)[1]
    assert not said
    with pytest.raises(ValueError, match="does not decode as the transition given says"):
        export(model, batch(5, 3), transition=wrong, layer=model.crf)
    with pytest.raises(ValueError, match="does not decode as the transition given says"):
        export(model, batch(5, 3), transition=wrong)


@pytest.mark.parametrize(
    "forward", [word_scores, lambda self, ids, mask: (self.embed(ids), ids % 2 + 2)]
)
def test_transition_that_no_decoder_confirms(forward):
    model = tagger(forward, layer=DecodesInForward)
    transition = ortops.transitions.pack(model.crf.w)
    expected = model.crf(model.embed(IDS), MASK)
    if forward is not word_scores:
        del model.crf
    with pytest.raises(ValueError, match=r"cannot be checked.*check_transition=False"):
        export(model, batch(5, 3), transition=transition)
    exported = export(model, batch(5, 3), transition=transition, check_transition=False)
    assert decoded(exported, MASK, ids=IDS) == expected


def test_batch_wider_than_its_longest_row():
    def cuts_the_mask(self, ids, mask):
        scores = packed_scores(self, ids, mask)
        return self.crf.decode(scores, mask[:, : scores.size(1)])

    model = tagger(cuts_the_mask)
    ids, mask = functional.pad(IDS, (0, 3)), functional.pad(MASK, (0, 3))
    assert decoded(export(model, batch(5, 3)), mask, ids=ids) == model(ids, mask)

    model = tagger(lambda self, ids, mask: self.crf.decode(packed_scores(self, ids, mask)))
    feed = {"ids": ids.numpy(), "mask": mask.numpy()}
    (path,) = ortops.session(export(model, batch(5, 3))).run(["path"], feed)
    assert path.tolist() == model(ids, mask)


@pytest.mark.parametrize("recurrence", [nn.LSTM, nn.GRU])
@pytest.mark.parametrize(
    "forward", [packed_scores, lambda self, ids, mask: self.out(self.rnn(self.embed(ids))[0])]
)
def test_empty_batches_through_a_recurrence(recurrence, forward):
    def run(model, shape):
        feed = {"ids": np.zeros(shape, np.int64), "mask": np.zeros(shape, bool)}
        return ortops.session(model).run(["path"], feed)[0]

    exported = export(tagger(forward, recurrence=recurrence), batch(5, 3))
    packed = ortops.remove_padding(exported, as_if_alone=True)
    assert run(exported, (2, 4)).tolist() == run(packed, (2, 4)).tolist() == [[0] * 4] * 2
    for shape in [(0, 4), (2, 0), (0, 0)]:
        with pytest.raises(Exception, match="ONNXRuntimeError"):
            run(exported, shape)
        assert run(packed, shape).shape == shape


def test_only_our_own_words_are_printed(capfd):
    export(tagger(packed_scores), batch(5, 3))
    export(tagger(lambda self, ids, mask: torch.sinc(self.embed(ids))), batch(5, 3))
    assert capfd.readouterr() == ("", "")

    def lets_padding_in(self, ids, mask):
        return self.crf.decode(self.out(self.rnn(self.embed(ids))[0]), mask)

    with pytest.warns(UserWarning, match="encoder itself reads the padding, at LSTM") as caught:
        export(tagger(lets_padding_in), batch(5, 3))
    assert caught[-1].filename == __file__


def test_input_for_pairs_of_steps():
    def edges(mask):
        return (mask[:, None] & mask[..., None]).long().tril()

    model = tagger(
        lambda self, ids, mask, tree: self.crf.decode(tree.float() @ self.embed(ids), mask)
    )
    ids, mask = batch(5, 3)
    exported = export(model, (ids, mask, edges(mask)))
    assert decoded(exported, MASK, ids=IDS, tree=edges(MASK)) == model(IDS, MASK, edges(MASK))
