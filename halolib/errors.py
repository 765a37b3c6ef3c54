"""The error and the warning that halolib raises itself."""


class InputError(ValueError):
    """A file, table or parameter cannot be used. The message names the cause and the remedy."""


class HalolibWarning(UserWarning):
    """The result stands, but something about the input deserves a look."""
