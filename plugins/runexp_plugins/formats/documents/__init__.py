"""Formats whose files each hold one text: plain text, Word and PDF."""
