"""Rewrites a model so that it does no work on padding.

The pass matches no exporter's sequence of nodes. It looks at what every tensor holds on two probe
batches (`probes`), and so learns which tensors have an entry for each token, and where (`layout`).
Each node that treats tokens one by one (`tokenwise`, `moves`), and each attention or recurrence,
gets a `Plan` for doing the same on packed rows [N,F]. The `packer` carries the plans out, and pads
again for whatever node has none. `_verify/packed.py` then holds the result to
the original.
"""
