"""`python -m bot.reference DIRECTORY` writes the reference pages to DIRECTORY."""

import sys
from pathlib import Path

from bot.reference.pages import PAGES

if __name__ == "__main__":
    for name, render_page in PAGES.items():
        Path(sys.argv[1], name).write_text(render_page(), encoding="utf-8")
