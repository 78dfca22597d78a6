"""The errors that superad raises on purpose. Each message names the input and the cause."""


class SuperADError(Exception):
    """Base of every error that a caller can act on."""


class SettingsError(SuperADError, ValueError):
    """A setting or an argument is out of range, or does not go with another."""


class ImageError(SuperADError):
    """One image cannot be inspected. Other images may still be."""


class DatasetError(SuperADError):
    """A set of images, or its ground truth, is missing or laid out wrongly."""


class ModelFileError(SuperADError):
    """A model file is damaged, too new, or no model."""


class EngineError(SuperADError):
    """The backbone's weights or the device cannot be used."""


class OutputError(SuperADError):
    """A result cannot be written."""


class LessonError(SuperADError):
    """A lesson was refused. The model is as it was."""
