"""The three ways from a torch module to an ONNX file."""

import torch

import ortops

DYNAMIC = torch.export.Dim.DYNAMIC


def export(model, inputs, path, exporter, axes):
    """`axes` has each input's name and its dynamic axes."""
    if exporter == "legacy":
        named = {
            name: {axis: f"{name}{axis}" for axis in dynamic} for name, dynamic in axes.items()
        }
        torch.onnx.export(
            model, tuple(inputs), path, dynamo=False, input_names=list(axes), dynamic_axes=named
        )
    else:
        shapes = torch.export.ShapesCollection()
        for tensor, dynamic in zip(inputs, axes.values(), strict=True):
            shapes[tensor] = dict.fromkeys(dynamic, DYNAMIC)
        shapes = tuple(shapes.dynamic_shapes(model, tuple(inputs)).values())
        if exporter == "captured":
            model = torch.export.export(model, tuple(inputs), dynamic_shapes=shapes)
            shapes = None
        torch.onnx.export(
            model, tuple(inputs), path, input_names=list(axes), dynamic_shapes=shapes, verbose=False
        )
    ortops.check(path)
    return path
