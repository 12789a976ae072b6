"""Takes texts through the splitter, the encoder and the decoder."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np
import onnx_ir as ir
import onnxruntime

from ortops._graph.load import ModelLike, load
from ortops._labels.schemes import Tagging, labels_as_runs, parse_labels, require_real_labels
from ortops._runtime.sessions import check_backend, open_loaded
from ortops._signature.inputs import Role
from ortops._signature.metadata import stored_labels, stored_text_settings
from ortops._tagger.decoder import Decoder, Scored
from ortops._tagger.encoder import Scores, open_attached, open_exported
from ortops._tagger.feeding import Row, row_of
from ortops._tagger.gathering import Gatherer
from ortops._tagger.pieces import Pieces, Splitter, Text
from ortops._tagger.results import Tagged
from ortops._tagger.windows import (
    Section,
    Window,
    batches_of,
    checked_window,
    sections_of,
    usual_window,
    windows_of,
)

MAX_CHARACTERS = 5_000_000  # In one text.
_LARGEST_BIAS = 1000
_PIECES_IN_A_GROUP = 2**14  # Sections are sorted into batches within groups of about so many.

# Told what share of its work a text has just had done, in characters.
Progress = Callable[[float], object]


def size_of(text: Text) -> int:
    return len(text) if isinstance(text, str) else len(text) + sum(map(len, text))


def check_settings(min_confidence: float, recall_biases: Iterable[float]) -> None:
    if not 0 <= min_confidence <= 1:
        raise ValueError(f"the least confidence is {min_confidence}, but must be from 0 to 1")
    for bias in recall_biases:
        if not abs(bias) <= _LARGEST_BIAS:
            raise ValueError(f"the recall bias is {bias}, but must be within ±{_LARGEST_BIAS}")


def _is_of_plain_classifier(transition: np.ndarray, tagging: Tagging) -> bool:
    """It holds just constraints. Zeros in their place ask for the model's own tags, as they are."""
    waives_scheme = not transition.any() and not set(tagging.letters) <= {"", "I"}
    return bool(np.isin(transition, (0, -np.inf)).all()) and not waives_scheme


class Pipeline:
    def __init__(
        self,
        model: ModelLike,
        options: onnxruntime.SessionOptions | None,
        window: int | None,
        backend: str,
    ) -> None:
        check_backend(backend)
        loaded = load(model)
        settings = stored_text_settings(loaded)
        labels = stored_labels(loaded)
        if settings is None or labels is None:
            raise ValueError(
                "the model holds no tokenizer and labels; write it with `ortops export`, or give "
                "tokenizer= and labels= (--tokenizer, --labels) to attach or ortops.torch.export"
            )
        self.labels = labels
        self._outside = settings.outside
        self._batch_pieces = settings.batch_pieces
        self._splitter = Splitter(settings.tokenizer)
        self._frame = self._splitter.frame.size
        if window is None:
            window = settings.window or usual_window(settings.max_pieces)
        self._capacity = checked_window(window, self._frame, settings.max_pieces) - self._frame
        is_exported = settings.tokens is not None
        if settings.batch_pieces:
            options = options or onnxruntime.SessionOptions()
            options.enable_mem_pattern = False  # It would hold a second batch's worth of memory.

        def for_encoder(part: ir.Model) -> onnxruntime.InferenceSession:
            return open_loaded(part, options, None, backend, source=model if is_exported else None)

        def for_decoder(part: ir.Model) -> onnxruntime.InferenceSession:
            one_thread = onnxruntime.SessionOptions()
            one_thread.intra_op_num_threads = 1  # A second pool would spin beside the encoder's.
            return open_loaded(part, one_thread, None, backend)

        opener = open_exported if is_exported else open_attached
        self._encoder, transition = opener(loaded, for_encoder, self._splitter.pad_id)
        if len(labels) != transition.shape[1]:
            raise ValueError(f"the model has {transition.shape[1]} tags, but {len(labels)} labels")
        spelt = labels_as_runs(labels, settings.outside) or labels
        self._tagging = parse_labels(spelt, settings.scheme, settings.outside)
        self.entity_types = self._tagging.entity_types
        self._tokens = settings.tokens
        if not is_exported and _is_of_plain_classifier(transition, self._tagging):
            self._tokens = "first" if self._encoder.signature.having(Role.FIRST_PIECES) else "all"
        self._decoder = Decoder(transition, self._tagging, settings, self._tokens, for_decoder)

    def require_entities(self) -> None:
        """A stored model with labels such as LABEL_0 still gives its words."""
        require_real_labels(self.labels, self._outside)

    def run(
        self,
        texts: Iterable[Text],
        progress: Progress | None = None,
        *,
        all_words: bool = False,
        recall_bias: float = 0.0,
    ) -> Iterator[Tagged]:
        """Without `all_words`, only the words in entities are kept."""
        return (each for _, each in self.sweep(texts, [recall_bias], progress, all_words=all_words))

    def sweep(
        self,
        texts: Iterable[Text],
        recall_biases: Sequence[float],
        progress: Progress | None = None,
        *,
        all_words: bool = False,
    ) -> Iterator[tuple[int, Tagged]]:
        """The texts are scored once, and decoded with each bias, whose number comes first."""
        gatherers = [Gatherer(self._tagging, all_words=all_words) for _ in recall_biases]
        for group in self._groups(texts):
            scored = self._score([section.pieces for _, section in group], progress)
            for number, gatherer in enumerate(gatherers):
                decoded = self._decoder.decode(scored, recall_biases[number])
                for (text, section), words in zip(group, decoded, strict=True):
                    gatherer.add(words[section.own])
                    if section.is_last:
                        yield (
                            number,
                            Tagged(text, gatherer.finish(text), self._tagging, self.labels),
                        )

    def _groups(self, texts: Iterable[Text]) -> Iterator[list[tuple[Text, Section]]]:
        group = []
        piece_count = 0
        for text in texts:
            for section in sections_of(self._splitter.split(text), self._capacity):
                group.append((text, section))
                piece_count += len(section.pieces.ids) + 1
                if piece_count >= _PIECES_IN_A_GROUP:
                    yield group
                    group = []
                    piece_count = 0
        if group:
            yield group

    def _score(self, sections: Sequence[Pieces], progress: Progress | None) -> list[Scored]:
        windows = [
            window
            for number, section in enumerate(sections)
            for window in windows_of(number, len(section.ids), self._capacity)
        ]
        is_first = [section.is_first for section in sections]

        def row(window: Window) -> Row:
            taken = slice(window.start, window.stop)
            ids = sections[window.section].ids[taken]
            return row_of(self._splitter, ids, is_first[window.section][taken])

        parts = {}
        may_pad = self._encoder.skips_padding
        for batch in batches_of(windows, self._frame, may_pad=may_pad, pieces=self._batch_pieces):
            scores = self._encode(list(map(row, batch)))
            for number, window in enumerate(batch):
                section = sections[window.section]
                parts[window] = self._own_part(scores, number, window, len(section.ids))
                if progress:
                    share = (window.own_stop - window.own_start) / len(section.ids)
                    progress(share * int(section.words[-1, 3] - section.words[0, 2]))

        # The first entries are for a section that has no window.
        emissions = [[np.zeros((0, len(self.labels)), np.float32)] for _ in sections]
        steps = [[np.zeros(0, np.int64)] for _ in sections]
        for window in windows:
            own_emission, own_steps = parts[window]
            emissions[window.section].append(own_emission)
            steps[window.section].append(own_steps)
        return list(map(self._joined, sections, emissions, steps))

    def _joined(
        self, pieces: Pieces, emissions: list[np.ndarray], steps: list[np.ndarray]
    ) -> Scored:
        positions = np.concatenate(steps)
        kinds = self._splitter.kinds[pieces.ids[positions]] if self._tokens else positions[:0]
        return Scored(pieces, np.concatenate(emissions), positions, kinds)

    def _encode(self, rows: list[Row]) -> Scores:
        try:
            return self._encoder.score(rows)
        except Exception as error:  # ONNX Runtime's errors have no narrower base class.
            size = len(rows[0].ids)
            cause = f"the model does not take {size} pieces at once; give a smaller window"
            if self._encoder.takes(size):
                cause = "the model failed on a text's pieces, so the tokenizer may not be its own"
            raise ValueError(f"{cause}. {error}") from error

    def _own_part(
        self, scores: Scores, row: int, window: Window, piece_count: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """The decoded steps' scores and positions."""
        before = self._splitter.frame.before
        start = window.own_start
        stop = window.own_stop
        if self._tokens is None:  # A CRF may have been trained on the special tokens too.
            start -= before if start == 0 else 0
            stop += self._frame - before if stop == piece_count else 0
        positions = np.arange(start, stop)
        columns = positions - window.start + before
        # The mask of first pieces leaves out those that may stand in for them.
        is_decoded = scores.is_decoded[row, columns] | (self._tokens == "first")
        return scores.emission[row, columns[is_decoded]], positions[is_decoded]
