"""PDF parsing, and layout analysis of tables, paragraphs and headings."""
