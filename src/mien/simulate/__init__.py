"""Rendered faces and clips whose truth is known."""
