"""stanza's two kinds of character model, on the characters [B,T,W] of each word.

Their own entry points take Python lists of offsets and orders. These work them out from the tensor.
Each returns [B,T,H].
"""

from __future__ import annotations

from typing import Any

import torch
from stanza.models.common.char_model import CHARLM_END, CHARLM_START
from stanza.models.common.vocab import PAD_ID
from torch import Tensor
from torch.nn.utils.rnn import pack_padded_sequence

from ortops.torch._libraries.common import LongestFirst


def word_states(model: Any, chars: Tensor) -> Tensor:
    """CharacterModel: the last layer's final states, after reading each word alone."""
    words = chars.flatten(0, 1)
    widths = (words != PAD_ID).sum(1).clamp(min=1)
    order = LongestFirst(widths)
    widths = order.sort(widths).cpu()
    packed = pack_padded_sequence(model.char_emb(order.sort(words)), widths, batch_first=True)
    initial = tuple(
        state.repeat(1, words.shape[0], 1)
        for state in (model.charlstm_h_init, model.charlstm_c_init)
    )
    _, (final, _) = model.charlstm(packed, widths, hx=initial)
    states = order.restore(torch.cat([final[-2], final[-1]], 1))
    return states.reshape(chars.shape[0], chars.shape[1], 2 * model.args["char_hidden_dim"])


def text_states(model: Any, vocab: Any, chars: Tensor, *, backward: bool) -> Tensor:
    """CharacterLanguageModel: the state at the space after each word, reading the sentence.

    The text is a newline, and then each word with a space. Backward, the words and their letters
    are reversed.
    """
    is_char = chars != PAD_ID
    widths = is_char.sum(2)
    spans = widths + (widths > 0).long()
    letters = torch.arange(chars.shape[2], device=chars.device)
    totals = spans.sum(1)
    # The position of each word's space, and how far before it each letter is.
    if backward:
        spaces = totals.unsqueeze(1) - spans.cumsum(1) + spans
        distances = letters + 1
    else:
        spaces = spans.cumsum(1)
        distances = widths.unsqueeze(2) - letters
    # Padding lands on position 0, which the newline then takes.
    positions = (spaces.unsqueeze(2) - distances) * is_char.long()

    columns = torch.arange(totals.max() + 1, device=chars.device)
    text = torch.full_like(totals.unsqueeze(1) + columns, vocab.unit2id(CHARLM_END))
    text = text.scatter(1, positions.flatten(1), chars.flatten(1))
    text = text.masked_fill(columns == 0, vocab.unit2id(CHARLM_START))

    order = LongestFirst(totals)
    states, _, _ = model(order.sort(text), order.sort(totals + 1).cpu())
    wanted = spaces.unsqueeze(2).expand(-1, -1, model.hidden_dim())
    return order.restore(states).gather(1, wanted)
