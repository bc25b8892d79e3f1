"""Replaces personal data and secrets with placeholders.

The names below are the public interface. The detector modules are slow to import, and are loaded on
first use.
"""

from crew.masking.masker import Masker, mask_reply, mask_text, strip_placeholder_numbers

__all__ = ["Masker", "mask_reply", "mask_text", "strip_placeholder_numbers"]
