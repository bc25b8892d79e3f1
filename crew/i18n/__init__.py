"""Language detection and the localized fixed messages."""
