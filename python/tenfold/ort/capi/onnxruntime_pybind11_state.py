"""ONNX Runtime's names for errors. Each is the error that Tenfold raises in its place."""

from tenfold import errors

Fail = RuntimeException = errors.Error
InvalidArgument = errors.InvalidInput
InvalidGraph = InvalidProtobuf = NoSuchFile = errors.InvalidModel
NotImplemented = errors.Unsupported
