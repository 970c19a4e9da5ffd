"""The folder names that a data set gives a meaning to. Any other is a defect class."""

GOOD = "good"
GOOD_NAMES = {GOOD, "ok", "normal"}
MASK_FOLDERS = {"masks", "ground_truth"}
