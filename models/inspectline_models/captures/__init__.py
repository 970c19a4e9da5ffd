"""Reading captures: from bytes or paths to `(C, H, W)` samples."""
