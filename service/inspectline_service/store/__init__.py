"""Durable storage of results, captures and references."""
