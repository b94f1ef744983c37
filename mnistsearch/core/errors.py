"""Errors that reach the user as one line naming the cause and the way out."""


class MnistsearchError(Exception):
    """The work failed. The command line exits with 1."""


class InputError(MnistsearchError):
    """The usage or the input is wrong. The command line exits with 2, as it does for SpaceError."""


class CandidateError(MnistsearchError):
    """One network diverged or ran out of memory. It costs its trial, and the search goes on."""


class DamagedModel(MnistsearchError):
    """A model's bytes are not those that were saved."""


class OutOfTime(MnistsearchError):
    """Not even a short run fits before the deadline. Its argument is the seconds that one needs."""
