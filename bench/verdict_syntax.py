"""Lexical analysis of Go, JavaScript and Rust, sufficient to match brackets and to separate Rust's inline tests."""

import re
from pathlib import PurePosixPath

LANGUAGES = {".py": "python", ".go": "go", ".rs": "rust"} | dict.fromkeys(
    (".js", ".cjs", ".mjs", ".jsx", ".ts", ".cts", ".mts", ".tsx"), "javascript"
)
COMMENT = r"//[^\n]*|/\*[\s\S]*?\*/"
DOUBLE_QUOTED = r'"(?:\\[\s\S]|[^"\\])*"'
SINGLE_QUOTED = r"'(?:\\.|[^'\\\n])*'"
REGEX_LITERAL = r"(?:(?<=[(,=:\[!])|(?<=[(,=:\[!&|>\s] ))/(?:\\.|\[(?:\\.|[^\]\\\n])*\]|[^/\\\n])+/"
LITERAL_PATTERNS = {
    "go": re.compile(rf"{COMMENT}|{DOUBLE_QUOTED}|{SINGLE_QUOTED}|`[^`]*`"),
    "javascript": re.compile(rf"{COMMENT}|{DOUBLE_QUOTED}|{SINGLE_QUOTED}|`(?:\\[\s\S]|[^`\\])*`|{REGEX_LITERAL}"),
    "rust": re.compile(rf"""{COMMENT}|\bb?r(#*)"[\s\S]*?"\1|{DOUBLE_QUOTED}|'(?:\\.[^'\n]*|[^'\\\n])'"""),
}
RUST_TEST_ATTRIBUTE = re.compile(r"(?m)^[ \t]*(?:#\[.*\]\s*)*?#\[(?:test|cfg\((?:all\()?test\b.*)\]")
RUST_DOC_TEST = re.compile(r"(?m)^[ \t]*//[/!] ?```.*\n(?:[ \t]*//[/!].*\n)*?[ \t]*//[/!] ?```[ \t]*\n")

Span = tuple[int, int]


def get_language(path: str) -> str | None:
    return LANGUAGES.get(PurePosixPath(path).suffix)


def mask_literals(text: str, language: str) -> str:
    """Returns `text` at the same length, with comments replaced by spaces and literals by double quotes."""

    def mask_match(match: re.Match[str]) -> str:
        return re.sub(r".", " " if match[0].startswith(("//", "/*")) else '"', match[0])

    return LITERAL_PATTERNS[language].sub(mask_match, text)


def find_closing_bracket(masked: str, opening_index: int) -> int:
    depth = 0
    for index in range(opening_index, len(masked)):
        depth += (masked[index] in "([{") - (masked[index] in ")]}")
        if depth == 0:
            return index
    raise ValueError(f"the bracket at offset {opening_index} is not closed")


def find_at_top_level(masked: str, characters: str, start: int, end: int) -> int:
    """Returns the first index of one of `characters` outside brackets, or `end` if there is none."""
    index = start
    while index < end and masked[index] not in characters:
        if masked[index] in "([{":
            index = find_closing_bracket(masked, index)
        index += 1
    return index


def split_arguments(text: str, masked: str, opening_index: int) -> list[str]:
    end = find_closing_bracket(masked, opening_index)
    arguments = []
    start = opening_index + 1
    while start < end:
        comma_index = find_at_top_level(masked, ",", start, end)
        if masked[start:comma_index].strip():
            arguments.append(text[start:comma_index].strip())
        start = comma_index + 1
    return arguments


def replace_spans(text: str, replacements: list[tuple[Span, str]]) -> str:
    """Applies `replacements`, ignoring any whose span starts inside an earlier one."""
    parts = []
    offset = 0
    for (start, end), replacement in sorted(replacements):
        if start >= offset:
            parts += [text[offset:start], replacement]
            offset = end
    return "".join(parts) + text[offset:]


def find_rust_test_items(text: str) -> list[Span]:
    """Returns the spans of the outermost items that have `#[cfg(test)]` or `#[test]`."""
    masked = mask_literals(text, "rust")
    spans: list[Span] = []
    for match in RUST_TEST_ATTRIBUTE.finditer(masked):
        if spans and match.start() < spans[-1][1]:
            continue
        end = find_at_top_level(masked, "{;", match.end(), len(masked))
        if masked[end : end + 1] == "{":
            end = find_closing_bracket(masked, end)
        spans.append((match.start(), end + 1 + masked.startswith(";", end + 1)))
    return spans


def extract_rust_tests(text: str) -> list[str]:
    return [text[start:end] for start, end in find_rust_test_items(text)]


def remove_rust_tests(text: str) -> str:
    """Returns the production code of a Rust file, without test items and doc tests."""
    text = replace_spans(text, [(span, "") for span in find_rust_test_items(text)])
    return re.sub(r"\n{3,}", "\n\n", RUST_DOC_TEST.sub("", text)).rstrip() + "\n"


def restore_rust_tests(old_text: str, new_text: str) -> str:
    """Returns `new_text` with the test items of `old_text`, and with only those doc tests that both contain."""
    old_items = extract_rust_tests(old_text)
    replacements = []
    for start, end in find_rust_test_items(new_text):
        header = re.split(r"[{;]", new_text[start:end])[0]
        old_item = next((item for item in old_items if re.split(r"[{;]", item)[0] == header), "")
        if old_item:
            old_items.remove(old_item)
        replacements.append(((start, end), old_item))
    text = replace_spans(new_text, replacements)
    text = RUST_DOC_TEST.sub(lambda match: match[0] if match[0] in old_text else "", text)
    return "\n\n".join([text.rstrip(), *old_items]) + "\n"
