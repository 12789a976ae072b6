"""The ops as onnxruntime-extensions `@onnx_op` kernels.

`@onnx_op` has no optional inputs, list attributes or 16-bit floats, and an exception in a kernel
aborts the process. So there is one kernel for each set of inputs that a node may have, attributes
travel as JSON, 16-bit floats are cast, and a kernel that fails returns a ticket which makes a
standard Gather fail. The session redeems the ticket.
"""
