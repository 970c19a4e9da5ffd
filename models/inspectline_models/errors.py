"""Every failure that a user can meet, with its name, HTTP status and PLC error number."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Failure:
    """An error as a result keeps it, without the traceback that would hold on to the capture."""

    name: str
    number: int
    status: int
    detail: str


class InspectlineError(Exception):
    """A failure whose message is written for the user."""

    name = "internal_error"
    status = 500
    number = 99

    def failure(self) -> "Failure":
        return Failure(self.name, self.number, self.status, str(self))


class UsageError(InspectlineError):
    name, status, number = "bad_request", 400, 1


class NotFoundError(InspectlineError):
    name, status, number = "not_found", 404, 2


class UnknownRecipeError(InspectlineError):
    name, status, number = "unknown_recipe", 404, 3


class UnauthorisedError(InspectlineError):
    name, status, number = "unauthorised", 401, 4


class ForbiddenError(InspectlineError):
    name, status, number = "forbidden", 403, 5


class ConflictError(InspectlineError):
    name, status, number = "conflict", 409, 6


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


class UnhealthyCaptureError(CaptureError):
    name, number = "unhealthy_capture", 18


class FrozenCameraError(CaptureError):
    name, number = "frozen_camera", 19


class RepeatedCaptureError(FrozenCameraError):
    """It names no part, so the request contradicts no earlier one. Only the verdict is withheld."""

    status = 200


class IncompleteUploadError(CaptureError):
    name, status, number = "incomplete_upload", 408, 20


class MixedAttemptsError(CaptureError):
    name, status, number = "mixed_attempts", 409, 21


class MissingLinesError(CaptureError):
    name, status, number = "missing_lines", 409, 25


class OutOfOrderError(CaptureError):
    name, status, number = "lines_out_of_order", 409, 26


class RecipeError(InspectlineError):
    name, status, number = "broken_recipe", 503, 30


class InferenceError(InspectlineError):
    name, status, number = "inference_fault", 503, 31


class StoreError(InspectlineError):
    name, status, number = "store_failed", 503, 32


class OverloadedError(InspectlineError):
    name, status, number = "overloaded", 503, 33


class DeadlineError(InspectlineError):
    name, status, number = "deadline_missed", 503, 34
