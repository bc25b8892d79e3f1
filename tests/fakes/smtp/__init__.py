"""An SMTP server that records messages."""
