"""The Telegram adapter. Importing aiogram takes seconds, so `settings` does not import it."""
