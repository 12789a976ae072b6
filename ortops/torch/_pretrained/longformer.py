"""Longformer's own attention pads to whole chunks, in Python that tracing freezes."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor, nn


class BandedLongformer(nn.Module):
    """The same scores from plain attention under a band. A tagger has no global tokens."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> Tensor:
        body = self.model.longformer
        hidden = body.embeddings(input_ids=input_ids)
        steps = torch.arange(input_ids.shape[1])
        distances = (steps[:, None] - steps).abs()
        is_token = attention_mask[:, None, None] != 0
        for layer in body.encoder.layer:
            own = layer.attention.self
            query, key, value = (
                project(hidden).unflatten(2, (own.num_heads, own.head_dim)).transpose(1, 2)
                for project in (own.query, own.key, own.value)
            )
            shows = is_token & (distances <= own.one_sided_attn_window_size)
            context = nn.functional.scaled_dot_product_attention(query, key, value, shows)
            hidden = layer.attention.output(context.transpose(1, 2).flatten(2), hidden)
            hidden = layer.output(layer.intermediate(hidden), hidden)
        return self.model.classifier(hidden)
