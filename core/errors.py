"""Errors that a user can cause or mend. Each message names the cause and the remedy."""


class AftermapError(Exception):
    """Shown to the user as it is, with no traceback."""


class OptionError(AftermapError):
    """An option is missing, out of range or at odds with another."""


class InputError(AftermapError):
    """A raster, a vector layer or a training set cannot be used."""


class UnknownResolution(InputError):
    """An image does not say how large its pixels are on the ground."""


class ModelError(AftermapError):
    """A model folder cannot be used."""


class OutputError(AftermapError):
    """A result cannot be written where it was asked for."""


class Cancelled(AftermapError):
    """The user stopped the job."""
