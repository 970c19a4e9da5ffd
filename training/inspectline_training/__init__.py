"""From a folder of captures to a calibrated, verified recipe."""
