"""Every error that ortsmith raises, with its exit status. A message names the cause and the next step."""


class OrtsmithError(Exception):
    """The root of ortsmith's errors."""

    exit_code = 1


class CheckError(OrtsmithError):
    """A prefix that we made broke a rule, or its inference failed."""


class BuildError(OrtsmithError):
    """A configure, compile or test step failed."""


class RequestError(OrtsmithError):
    """The request is bad or impossible."""

    exit_code = 2


class FormatError(RequestError):
    """A file is cut short, unsafe, past a limit, or not what its name says."""


class UnavailableError(OrtsmithError):
    """Something is not to be had: the network is down, we are offline, or it was never published."""

    exit_code = 3


class NotFoundError(UnavailableError):
    """A server answered, and does not have it."""
