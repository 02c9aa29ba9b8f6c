"""Reads a PDF into blocks of text, as its pages look."""
