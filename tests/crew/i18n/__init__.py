"""Tests of `crew.i18n`."""
