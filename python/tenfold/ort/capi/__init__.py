"""What libraries import from `onnxruntime.capi`."""
