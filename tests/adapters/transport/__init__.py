"""Tests of the adapters' shared transport helpers."""
