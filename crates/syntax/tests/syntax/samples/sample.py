"""Module docstring."""
import logging
import re

__all__ = ["Cart", "slugify"]
LIMIT = 10
PATTERN = re.compile(r"[^a-z]+")


def slugify(text: str, separator="-") -> str:
    """Returns a slug."""
    logging.debug("slugify %s", text)
    if not text or len(text) > LIMIT:
        raise ValueError(f"invalid text {text!r:>10}")
    elif text is None:
        return None
    words = [word.lower() for word in text.split() if word not in ("a", "an", "the")]
    return separator.join(
        words,
    )


class Cart:
    rate = 0.5

    @property
    def total(self):
        total = 0
        for index in range(len(self.items)):
            try:
                total += self.items[index] * \
                    2
            except KeyError as error:
                continue
        with self.lock:
            self.cache = sorted(self.items, key=lambda item: -item)
        query = """SELECT
            name FROM items"""
        return total if query else {"empty": True}
