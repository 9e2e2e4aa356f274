"""The exceptions that Tenfold raises. Each message is one line that names the cause."""


class Error(Exception):
    """The base of every failure."""


class InvalidModel(Error):
    """A model, formula, schedule, option or artifact is malformed."""


class InvalidInput(Error):
    """The arguments of a call don't fit the model. The model stays usable."""


class Unsupported(Error):
    """The request is valid, but Tenfold or this machine doesn't implement it."""


class InternalError(Error):
    """A bug in Tenfold."""
