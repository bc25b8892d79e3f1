"""Parsers for DOCX, PPTX and XLSX files."""
