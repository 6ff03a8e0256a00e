//! Tells the lines of a program that define a name, by their shape.

use agent_core::pattern;

/// The name that `line` defines. It has no comments, and its strings are empty.
pub(super) fn defined<'l>(path: &str, line: &'l str) -> Option<&'l str> {
    let by_keyword = pattern!(
        r"^\s*(?:(?:pub(?:\([^)]*\))?|export|default|async|unsafe|const|extern|public|private|protected|internal|static|final|abstract|sealed|open|override|data|declare|typedef)\s+)*?(?:fn|struct|enum|trait|mod|type|union|macro_rules!|def|class|function\*?|interface|namespace|module|object|record|protocol|fun|func(?:\s*\([^)]*\))?)\s+(?:self\.)?([\w$]+)"
    );
    let implementation = pattern!(r"^\s*(?:unsafe\s+)?impl\b(?:<.*?>)?\s+(?:.*\sfor\s+)?&?(?:\w+::)*(\w+)");
    let at_the_top = pattern!(
        r"^(?:(?:pub(?:\([^)]*\))?|export)\s+)?(?:(?:const|static(?: mut)?|let|var|val)\s+([\w$]+)\s*[:=]|#define\s+(\w+)|(\w+)\s*(?::[^=]+)?=[^=])"
    );
    let constant = pattern!(r"^\s+(?:pub(?:\([^)]*\))?\s+)?(?:const|static)\s+([A-Z][A-Z0-9_]*)\s*:");
    // Where functions have no keyword: a name, its parameters and an opening brace.
    let by_shape =
        pattern!(r"^\s*(?:[\w<>\[\],.:*&?@]+\s+)*[*&#]?(?:\w+::)*([\w$]+)(?:<[^>]*>)?\s*\([^;]*\)[^;=()]*\{\s*\}?\s*$");
    let name = |shape: &regex::Regex| Some(shape.captures(line)?.iter().skip(1).flatten().next()?.as_str());
    let is_statement = || {
        pattern!(r"^\W*(if|else|for|foreach|while|switch|catch|try|return|new|await|synchronized|using|lock|when)\b|\bfunction\s*\(").is_match(line)
    };
    let has_keywords = [".rs", ".py", ".go", ".rb"].iter().any(|ending| path.ends_with(ending));
    [by_keyword, implementation, constant, at_the_top]
        .into_iter()
        .find_map(name)
        .or_else(|| name(by_shape).filter(|_| !has_keywords && !is_statement()))
}

#[cfg(test)]
mod tests {
    #[test]
    fn each_language_has_its_definitions() {
        for (path, line, name) in [
            ("a.rs", "    pub(crate) const fn size() -> u8 {", Some("size")),
            ("a.rs", "impl<T: Send> fmt::Display for Pool<T> {", Some("Pool")),
            ("a.rs", "pub const MOST: usize = 1;", Some("MOST")),
            ("a.rs", "    let size = other();", None),
            ("a.rs", "    match size(a) {", None),
            ("a.py", "    async def fetch(self):", Some("fetch")),
            ("a.py", "LIMIT: int = 3", Some("LIMIT")),
            ("a.go", "func (p *Pool) Get() error {", Some("Get")),
            ("a.ts", "export const parse = (text) => {", Some("parse")),
            ("a.ts", "  private async load(id: string): Promise<void> {", Some("load")),
            ("a.ts", "  } else if (ready(a)) {", None),
            ("a.js", "it(\"\", function () {", None),
            ("A.java", "  public static List<String> names(int n) throws IOException {", Some("names")),
            ("a.c", "static char *copy(const char *s) {", Some("copy")),
        ] {
            assert_eq!(super::defined(path, line), name, "{line}");
        }
    }
}
