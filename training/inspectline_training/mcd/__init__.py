"""Training the blended student/teacher detector."""
