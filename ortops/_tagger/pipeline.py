"""Takes texts through the splitter, the encoder and the decoder."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np
import onnx_ir as ir
import onnxruntime

from ortops._graph.load import ModelLike, load
from ortops._labels.schemes import require_real_labels
from ortops._runtime.sessions import check_backend, open_loaded
from ortops._signature.metadata import stored_labels, stored_text_settings
from ortops._tagger.decoder import Decoder, Scored
from ortops._tagger.encoder import Scores, open_encoder
from ortops._tagger.feeding import Row, row_of
from ortops._tagger.pieces import Pieces, Splitter, Text
from ortops._tagger.results import Tagged
from ortops._tagger.windows import Window, batches_of, windows_of

MAX_CHARACTERS = 5_000_000  # In one text.
DEFAULT_WINDOW = 128
_PIECES_IN_A_GROUP = 2**14  # Texts are sorted into batches within groups of about so many.

# Told what share of its work a text has just had done, in characters.
Progress = Callable[[float], object]


def size_of(text: Text) -> int:
    return len(text) if isinstance(text, str) else len(text) + sum(map(len, text))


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
        self._splitter = Splitter(settings.tokenizer)
        self._frame = self._splitter.frame.size
        self._capacity = _checked_window(window, self._frame, settings.max_pieces) - self._frame

        def for_encoder(part: ir.Model) -> onnxruntime.InferenceSession:
            return open_loaded(part, options, None, backend)

        def for_decoder(part: ir.Model) -> onnxruntime.InferenceSession:
            one_thread = onnxruntime.SessionOptions()
            one_thread.intra_op_num_threads = 1  # A second pool would spin beside the encoder's.
            return open_loaded(part, one_thread, None, backend)

        self._encoder, self._transition = open_encoder(loaded, for_encoder, self._splitter.pad_id)
        self._decoder = Decoder(self._transition, self.labels, settings, for_decoder)
        self.entity_types = self._decoder.entity_types

    def require_entities(self) -> None:
        """A stored model with labels such as LABEL_0 still gives its words."""
        require_real_labels(self.labels, self._outside)

    def run(self, texts: Iterable[Text], progress: Progress | None = None) -> Iterator[Tagged]:
        group = []
        piece_count = 0
        for text in texts:
            group.append(self._splitter.split(text))
            piece_count += len(group[-1].ids) + 1
            if piece_count >= _PIECES_IN_A_GROUP:
                yield from self._decoder.decode(self._score(group, progress))
                group = []
                piece_count = 0
        if group:
            yield from self._decoder.decode(self._score(group, progress))

    def _score(self, texts: Sequence[Pieces], progress: Progress | None) -> list[Scored]:
        windows = [
            window
            for number, text in enumerate(texts)
            for window in windows_of(number, len(text.ids), self._capacity)
        ]
        sizes = [size_of(text.text) for text in texts]
        parts = {}
        for batch in batches_of(windows, self._frame, may_pad=self._encoder.skips_padding):
            rows = [row_of(self._splitter, texts[x.text], x.start, x.stop) for x in batch]
            scores = self._encode(rows)
            for row, window in enumerate(batch):
                piece_count = len(texts[window.text].ids)
                parts[window] = self._own_part(scores, row, window, piece_count)
                if progress:
                    share = (window.own_stop - window.own_start) / piece_count
                    progress(share * sizes[window.text])

        emissions = [[self._transition[:0]] for _ in texts]  # For a text that has no window.
        steps = [[np.zeros(0, np.int64)] for _ in texts]
        for window in windows:
            own_emission, own_steps = parts[window]
            emissions[window.text].append(own_emission)
            steps[window.text].append(own_steps)
        return list(map(Scored, texts, map(np.concatenate, emissions), map(np.concatenate, steps)))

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
        """The decoded steps' scores and positions. Special tokens count at the text's ends only."""
        before = self._splitter.frame.before
        start = -before if window.own_start == 0 else window.own_start
        stop = window.own_stop
        if stop == piece_count:
            stop += self._frame - before
        positions = np.arange(start, stop)
        columns = positions - window.start + before
        is_decoded = scores.is_decoded[row, columns]
        return scores.emission[row, columns[is_decoded]], positions[is_decoded]


def _checked_window(window: int | None, frame: int, limit: int | None) -> int:
    if window is None:
        window = min(DEFAULT_WINDOW, limit or DEFAULT_WINDOW)
    if operator.index(window) <= frame:
        raise ValueError(f"window is {window}, but must be at least {frame + 1}")
    if limit is not None and window > limit:
        raise ValueError(f"window is {window}, but the model takes at most {limit} pieces")
    return window
