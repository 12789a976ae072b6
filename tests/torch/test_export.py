"""`ortops.torch.export` on unchanged taggers."""

import copy

import numpy as np
import pytest

import ortops

torch = pytest.importorskip("torch")
torchcrf = pytest.importorskip("torchcrf")
pytestmark = [pytest.mark.extras, pytest.mark.filterwarnings("ignore")]

from torch import nn  # noqa: E402
from torch.nn.utils import rnn  # noqa: E402

from ortops.torch import export  # noqa: E402
from tests.torch.taggers import (  # noqa: E402
    LABELS,
    OTHER_BATCHES,
    TAGS,
    BansOneMove,
    RankedCrf,
    Tagger,
    batch,
    decoded,
)


class PadsTheLists(Tagger):
    def forward(self, ids, mask):
        return rnn.pad_sequence([torch.tensor(row) for row in self.tags(ids, mask)], True, -100)


class ReturnsEmissions(Tagger):
    def forward(self, ids, mask):
        return {"hidden": torch.zeros(2, 3, 4), "scores": self.emission(ids, mask)}


class ReturnsTheLossToo(Tagger):
    def forward(self, ids, mask):
        loss = self.crf(self.emission(ids, mask), ids % TAGS, mask, reduction="none")
        return -loss.mean(), self.tags(ids, mask)


class ReturnsOnlyTheLoss(Tagger):
    def forward(self, ids, mask):
        return -self.crf(self.emission(ids, mask), ids % TAGS, mask=mask)


class SortsAndPacks(Tagger):
    def emission(self, ids, mask):
        lengths, order = mask.sum(1).sort(descending=True)
        return self.packed(self.embed(ids)[order], lengths)[order.argsort()]


class PacksUnsorted(Tagger):
    def emission(self, ids, mask):
        return self.packed(self.embed(ids), mask.sum(1).cpu(), enforce_sorted=False)


class PacksByList(Tagger):
    def emission(self, ids, mask):
        return self.packed(self.embed(ids), mask.sum(1).cpu().tolist(), enforce_sorted=False)


class PacksByArray(Tagger):
    def emission(self, ids, mask):
        return self.packed(self.embed(ids), mask.sum(1).numpy(), enforce_sorted=False)


class WorksOnPackedRows(Tagger):
    def emission(self, ids, mask):
        packed = rnn.pack_padded_sequence(ids, mask.sum(1), True, enforce_sorted=False)
        state = torch.ones(4, ids.size(0), 3)
        hidden, _ = self.rnn(packed._replace(data=self.embed(packed.data)), (state, state))
        scores = hidden._replace(data=self.out(hidden.data))
        return rnn.pad_packed_sequence(scores, True, total_length=ids.size(1))[0]


class NeedsTheOtherExporter(Tagger):
    def emission(self, ids, mask):
        return torch.sinc(self.embed(ids))


@pytest.mark.parametrize(
    "make",
    [
        Tagger,
        lambda: Tagger(RankedCrf),
        PadsTheLists,
        ReturnsEmissions,
        ReturnsTheLossToo,
        ReturnsOnlyTheLoss,
        SortsAndPacks,
        PacksUnsorted,
        lambda: PacksUnsorted(recurrence=nn.GRU),
        PacksByList,
        PacksByArray,
        WorksOnPackedRows,
        NeedsTheOtherExporter,
    ],
)
def test_same_tags_at_other_sizes(make):
    model = make()
    exported = export(model, batch(5, 3))
    ortops.check(exported)
    assert [value.name for value in exported.graph.output] == ["path", "score"]
    for ids, mask in OTHER_BATCHES:
        expected = torchcrf.CRF.decode(model.crf, model.emission(ids, mask), mask)
        assert decoded(exported, mask, ids=ids) == expected


@pytest.mark.parametrize("lengths", [(1,), (4,), (2, 2), (3, 3, 1)])
@pytest.mark.parametrize("dtype", [torch.bool, torch.uint8, torch.int64])
def test_any_sample_will_do(lengths, dtype):
    model = PacksUnsorted()
    ids, mask = batch(*lengths)
    exported = export(model, {"mask": mask.to(dtype), "ids": ids})
    ids, mask = batch(2, 9, 4)
    assert decoded(exported, mask.to(dtype), ids=ids) == model(ids, mask)


@pytest.mark.parametrize("lengths", [(5, 3), (3, 2, 1)])
def test_time_major(lengths):
    class TimeMajor(Tagger):
        def emission(self, ids, mask):
            return self.packed(self.embed(ids), mask.sum(0), enforce_sorted=False)

    class OnlyTheLayerIs(Tagger):
        def forward(self, ids, mask):
            return self.crf.decode(self.embed(ids).transpose(0, 1), mask.t())

    for model, turn in (
        (TimeMajor(batch_first=False), torch.t),
        (OnlyTheLayerIs(batch_first=False), torch.clone),
    ):
        exported = export(model, tuple(map(turn, batch(*lengths))))
        for ids, mask in OTHER_BATCHES:
            (path,) = ortops.session(exported).run(
                ["path"], {"ids": turn(ids).numpy(), "mask": turn(mask).numpy()}
            )
            assert path[mask.numpy()].tolist() == sum(model(turn(ids), turn(mask)), [])  # noqa: RUF017


@pytest.mark.parametrize("given_as", [list, torch.tensor])
def test_lengths_as_an_argument(given_as):
    class TakesLengths(Tagger):
        def forward(self, ids, lengths, labels=None):
            scores = self.packed(self.embed(ids), lengths)
            return self.crf.decode(scores, ids != 0)

    model = TakesLengths()
    ids, _ = batch(5, 3)
    exported = export(model, (ids, given_as([5, 3]), ids % TAGS))
    assert [value.name for value in exported.graph.input] == ["ids", "lengths"]
    ids, mask = batch(8, 8, 1)
    assert decoded(exported, mask, ids=ids, lengths=[8, 8, 1]) == model(ids, [8, 8, 1])


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_wrapped_and_in_training_stays_so(dtype):
    model = nn.DataParallel(PacksUnsorted().to(dtype)).train()
    model.module.out.eval()
    before = copy.deepcopy(model)
    random_state = torch.get_rng_state()
    exported = export(model, batch(5, 3))

    assert torch.equal(torch.get_rng_state(), random_state)
    for ours, twin in zip(model.modules(), before.modules(), strict=True):
        assert (ours.training, vars(ours).keys()) == (twin.training, vars(twin).keys())
    torch.testing.assert_close(model.state_dict(), before.state_dict(), rtol=0, atol=0)
    ids, mask = batch(2, 9, 4)
    assert decoded(exported, mask, ids=ids) == before.module.float().eval()(ids, mask)


def test_options_of_attach():
    options = {"labels": LABELS, "constrain": True, "marginals": True, "n_best": 2, "spans": True}
    model = Tagger()
    exported = export(
        model, batch(5, 3), keep_outputs=True, allowed="allowed", add_inputs=True, **options
    )
    ids, mask = batch(6, 9)
    feed = {"ids": ids.numpy(), "mask": mask.numpy(), "allowed": np.ones((2, 9, TAGS), bool)}
    emission, *outputs = ortops.session(exported).run(None, feed)

    g = ortops.build.Graph()
    encoder = g.model(logits=g.input("x", np.float32, ["B", "T", TAGS]))
    transition = ortops.transitions.from_pytorch_crf(**model.crf.state_dict())
    attached = ortops.attach_crf(encoder, transition, mask="mask", add_inputs=True, **options)
    _, *expected = ortops.session(attached).run(None, {"x": emission, "mask": mask.numpy()})
    assert [x.tolist() for x in outputs] == [x.tolist() for x in expected]


class Tutorial(nn.Module):
    """One sentence at a time, with START and STOP as tags, and the weights as [to, from]."""

    def __init__(self, initial_state):
        super().__init__()
        torch.manual_seed(0)
        self.tag_to_ix = {"B": 0, "<START>": 1, "I": 2, "O": 3, "<STOP>": 4}
        self.embed = nn.Embedding(50, 4)
        self.lstm = nn.LSTM(4, 3, bidirectional=True)
        self.out = nn.Linear(6, 5)
        self.transitions = nn.Parameter(torch.randn(5, 5))
        self.transitions.data[1, :] = self.transitions.data[:, 4] = -10000
        self.initial_state = initial_state

    def _viterbi_decode(self, feats):
        best = self.transitions[:, 1] + feats[0]
        pointers = []
        for feat in feats[1:]:
            best, pointer = (best + self.transitions).max(1)
            best = best + feat
            pointers.append(pointer.tolist())
        score, tag = (best + self.transitions[4]).max(0)
        path = [tag.item()]
        for pointer in reversed(pointers):
            path.insert(0, pointer[path[0]])
        return score, path

    def forward(self, sentence):
        self.hidden = self.initial_state(2, 1, 3), self.initial_state(2, 1, 3)
        hidden, self.hidden = self.lstm(
            self.embed(sentence).view(len(sentence), 1, -1), self.hidden
        )
        return self._viterbi_decode(9 * self.out(hidden.view(len(sentence), 6)))


def test_layout_of_the_pytorch_tutorial():
    model = Tutorial(torch.zeros)
    session = ortops.session(export(model, (torch.arange(6),)))
    assert not hasattr(model, "hidden")
    for sentence in (torch.tensor([7]), torch.arange(20, 40)):
        assert session.run(["path"], {"sentence": sentence.numpy()})[0].tolist() == [
            model(sentence)[1]
        ]
    with pytest.raises(ValueError, match=r"other scores each time.*random initial state"):
        export(Tutorial(torch.randn), (torch.arange(6),))


def test_bert_with_its_output_classes():
    transformers = pytest.importorskip("transformers")
    torch.manual_seed(0)
    config = transformers.BertConfig(
        vocab_size=50,
        hidden_size=8,
        num_hidden_layers=1,
        num_attention_heads=2,
        intermediate_size=8,
        max_position_embeddings=17,
        initializer_range=0.5,
        num_labels=TAGS,
    )

    class BertCrf(transformers.BertForTokenClassification):
        def __init__(self):
            super().__init__(config)
            self.crf = torchcrf.CRF(TAGS, batch_first=True)

        def forward(self, input_ids, attention_mask=None, labels=None, **kwargs):
            output = super().forward(input_ids, attention_mask, **kwargs)
            if labels is not None:
                output["loss"] = -self.crf(output.logits, labels, attention_mask.bool())
            return output

    model = BertCrf().eval()
    ids, mask = batch(17, 17)  # As long as the positions allow, and with no padding.
    sample = {"input_ids": ids, "attention_mask": mask.long(), "token_type_ids": 0 * ids}
    for given in (transformers.BatchEncoding(sample), sample | {"labels": ids % TAGS}):
        exported = export(model, given)
        assert [value.name for value in exported.graph.input] == list(sample)
        for ids, mask in OTHER_BATCHES:
            feed = {"input_ids": ids, "attention_mask": mask.long(), "token_type_ids": ids % 2}
            assert decoded(exported, mask, **feed) == model.crf.decode(model(**feed).logits, mask)

    plain = transformers.BertForTokenClassification(config)
    assert "spans" in [
        x.name for x in export(plain, sample, labels=LABELS, spans=True).graph.output
    ]
    with pytest.raises(ValueError, match="BertForTokenClassification has no CRF layer"):
        export(plain, sample)


class OwnLayer(nn.Module):
    def __init__(self, tags, batch_first):
        super().__init__()
        self.w = nn.Parameter(torch.empty(tags, tags))

    def decode(self, emissions, mask):
        twin = torchcrf.CRF(TAGS, batch_first=True)
        twin.load_state_dict(
            {
                "transitions": self.w.T,
                "start_transitions": 0 * self.w[0],
                "end_transitions": 0 * self.w[0],
            }
        )
        return twin.decode(emissions, mask)


def test_other_layers_need_their_transition():
    ids, mask = batch(2, 17, 4)
    model = Tagger(OwnLayer)
    with pytest.raises(
        ValueError, match=r"weights of OwnLayer are in no known layout.*transition="
    ):
        export(model, batch(5, 3), labels=LABELS)
    with pytest.raises(ValueError, match="OwnLayer does not decode as the transition given says"):
        export(model, batch(5, 3), transition=ortops.transitions.pack(model.crf.w))
    exported = export(model, batch(5, 3), transition=ortops.transitions.pack(model.crf.w.T))
    assert decoded(exported, mask, ids=ids) == model(ids, mask)

    model = Tagger(BansOneMove)
    with pytest.raises(ValueError, match="BansOneMove does not decode as its weights say"):
        export(model, batch(5, 3))
    transition = ortops.transitions.from_pytorch_crf(**model.crf.state_dict())
    transition[2, 2] = -np.inf
    assert decoded(export(model, batch(5, 3), transition=transition), mask, ids=ids) == model(
        ids, mask
    )


def test_one_of_several_layers():
    model = ReturnsEmissions()
    model.other = torchcrf.CRF(TAGS, batch_first=True)
    with pytest.raises(
        ValueError, match=r"several CRF layers \(CRF, CRF\); pass one of them as layer="
    ):
        export(model, batch(5, 3))
    ids, mask = batch(2, 17, 4)
    exported = export(model, batch(5, 3), layer=model.other)
    assert decoded(exported, mask, ids=ids) == model.other.decode(model.embed(ids), mask)
