"""Every failure that a user can meet, with its name, HTTP status and PLC error number."""


class InspectlineError(Exception):
    """A failure whose message is written for the user."""

    name = "internal_error"
    status = 500
    number = 99


class UsageError(InspectlineError):
    name, status, number = "bad_request", 400, 1


class NotFoundError(InspectlineError):
    name, status, number = "not_found", 404, 2


class UnknownRecipeError(InspectlineError):
    name, status, number = "unknown_recipe", 404, 3


class CaptureError(InspectlineError):
    """The capture cannot be judged, through no fault of the inspector."""

    status = 422


class WrongShapeError(CaptureError):
    name, number = "wrong_shape", 10


class WrongTypeError(CaptureError):
    name, number = "wrong_type", 11


class DamagedFileError(CaptureError):
    name, number = "damaged_file", 12


class NotFiniteError(CaptureError):
    name, number = "not_finite", 13


class TooLargeError(CaptureError):
    name, status, number = "too_large", 413, 14


class AmbiguousLayoutError(CaptureError):
    name, number = "ambiguous_layout", 15


class WrongWavelengthsError(CaptureError):
    name, number = "wrong_wavelengths", 16


class BadReferenceError(CaptureError):
    name, number = "bad_reference", 17


class RecipeError(InspectlineError):
    name, status, number = "broken_recipe", 503, 30


class InferenceError(InspectlineError):
    name, status, number = "inference_fault", 503, 31


class StoreError(InspectlineError):
    name, status, number = "store_failed", 503, 32


class OverloadedError(InspectlineError):
    name, status, number = "overloaded", 503, 33
