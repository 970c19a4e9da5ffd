"""The inspection service and the command line."""
