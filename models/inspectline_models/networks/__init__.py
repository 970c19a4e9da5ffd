"""The torch networks. Only training imports this package."""
