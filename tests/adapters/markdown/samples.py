"""Generates seeded valid and malformed Markdown. Every word is unique, so a loss is detectable."""

import random
import re

_WORD_PATTERN = re.compile(r"w\d+x")
_EDGE_CASE_FRAGMENTS = (
    "*", "**", "_", "__", "~~", "`", "``", "```", "\\", "|", "||", "#", ">", "-", "[", "]", "(",
    ")", "<", "&", "&amp;", "&#0;", "<b>", "</a>", "<!channel>", "<@U1>", "<@1>", "@everyone",
    "@here", "@someone", ":tada:", "😀", "👩‍👩‍👧", "🇩🇪", "漢字", "שלום", "é", "\u202e", "\x00",
    "\t", "\n", "  \n", "\r\n", "\u2028", "[1]", "{name}", "/start", "-#", ">>>",
)  # fmt: skip


def extract_words(text):
    return _WORD_PATTERN.findall(text)


def generate_sample(seed):
    return _MarkdownGenerator(random.Random(seed)).generate_document()


class _MarkdownGenerator:
    def __init__(self, rng):
        self._random = rng
        self._count = 0

    def generate_document(self):
        return self._generate_blocks(self._random.choice((1, 3, 8, 30)), 0)

    def _generate_blocks(self, count, depth):
        separators = ("\n\n", "\n\n", "\n")
        return "".join(
            self._generate_block(depth) + self._random.choice(separators) for _ in range(count)
        )

    def _generate_word(self):
        self._count += 1
        return f"w{self._count}x"

    def _generate_line(self, max_fragments=12, depth=0):
        return " ".join(
            self._generate_fragment(depth) for _ in range(self._random.randint(1, max_fragments))
        )

    def _generate_fragment(self, depth):
        rng = self._random
        match rng.randrange(14 if depth < 3 else 9):
            case 6 | 7:
                return rng.choice(_EDGE_CASE_FRAGMENTS)
            case 8:
                return (
                    rng.choice(_EDGE_CASE_FRAGMENTS)
                    + self._generate_word()
                    + rng.choice(_EDGE_CASE_FRAGMENTS)
                )
            case 9 | 10:
                delimiter = rng.choice(("*", "**", "_", "~~", "`", "``", "***"))
                return delimiter + self._generate_line(4, depth + 1) + delimiter
            case 11:
                target = rng.choice((
                    "https://example.com/a_(b)?c=1&d=*", "mailto:a@example.com", "tg://user?id=1",
                    "javascript:alert(1)", "page.md",
                    f'http://example.com "{self._generate_word()}"',
                ))  # fmt: skip
                return f"{rng.choice(('', '!'))}[{self._generate_line(3, depth + 1)}]({target})"
            case 12:
                return f"https://example.com/{self._generate_word()}_a_b"
            case _:
                return self._generate_word()

    def _generate_block(self, depth):
        rng = self._random
        match rng.randrange(11 if depth < 3 else 8):
            case 0:
                return "#" * rng.randint(1, 6) + " " + self._generate_line()
            case 1:
                lines = (self._generate_line() for _ in range(rng.choice((0, 1, 4, 60))))
                return "\n".join((f"```{rng.choice(('', 'py', 'a b'))}", *lines, "```"))
            case 2:
                columns = rng.randint(1, 4)
                widths = (columns, *(rng.randint(1, 5) for _ in range(rng.randrange(5))))
                rows = [
                    "|" + "|".join(self._generate_line(2) for _ in range(n)) + "|" for n in widths
                ]
                return "\n".join((rows[0], "|" + "-|" * columns, *rows[1:]))
            case 3:
                return rng.choice(
                    ("---", f"[1]: https://example.com/{self._generate_word()}", "    x")
                )
            case 4:
                return rng.choice(_EDGE_CASE_FRAGMENTS) * rng.choice((1, 3, 40, 900))
            case 8:
                return _indent_text("> ", "> ", self._generate_blocks(rng.randint(1, 3), depth + 1))
            case 9 | 10:
                marker = rng.choice(("- ", "1. ", "7) "))
                items = (self._generate_blocks(rng.randint(1, 2), depth + 1) for _ in range(3))
                return "\n".join(_indent_text(marker, " " * len(marker), item) for item in items)
            case _:
                return self._generate_line(rng.choice((5, 20, 200)))


def _indent_text(first_prefix, continuation_prefix, text):
    return first_prefix + text.rstrip("\n").replace("\n", "\n" + continuation_prefix)
