"""Which models can be fed from a tokenizer alone."""

from __future__ import annotations

from ortops._signature.inputs import BATCH, FLAGS, STEPS, Input, Role

_FROM_TEXT = (*FLAGS, Role.LENGTHS, Role.POSITIONS, Role.TOKEN_TYPES)


def require_only_text(inputs: list[Input]) -> None:
    others = [each for each in inputs if each.role not in _FROM_TEXT]
    if [(x.role, set(x.axes)) for x in others] != [(Role.IDS, {BATCH, STEPS})]:
        raise ValueError(
            "a tokenizer gives one input of integer ids [B,T], and masks, lengths, token types and "
            f"positions. Besides those, this model has {', '.join(repr(x.name) for x in others)}. "
            "Name one that is such an input attention_mask, lengths, token_type_ids or position_ids"
        )
    for each in inputs:
        if each.role is Role.POSITIONS and each.first_position is None:
            raise ValueError(
                f"cannot tell where the positions in {each.name!r} start; attach with "
                "first_position= (--first-position), which is 2 in RoBERTa's family and 0 in BERT's"
            )
