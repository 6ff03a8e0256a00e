//! The supported languages and their grammars.

use std::sync::LazyLock;

/// A language that has a grammar.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Language {
    Python,
    JavaScript,
    TypeScript,
    Tsx,
    Rust,
    Go,
    Java,
}

type Grammar = LazyLock<tree_sitter::Language>;

static PYTHON: Grammar = LazyLock::new(|| tree_sitter_python::LANGUAGE.into());
static JAVASCRIPT: Grammar = LazyLock::new(|| tree_sitter_javascript::LANGUAGE.into());
static TYPESCRIPT: Grammar = LazyLock::new(|| tree_sitter_typescript::LANGUAGE_TYPESCRIPT.into());
static TSX: Grammar = LazyLock::new(|| tree_sitter_typescript::LANGUAGE_TSX.into());
static RUST: Grammar = LazyLock::new(|| tree_sitter_rust::LANGUAGE.into());
static GO: Grammar = LazyLock::new(|| tree_sitter_go::LANGUAGE.into());
static JAVA: Grammar = LazyLock::new(|| tree_sitter_java::LANGUAGE.into());

impl Language {
    /// Returns the language that the extension of `path` denotes.
    pub fn from_path(path: &str) -> Option<Self> {
        let (_, extension) = path.rsplit_once('.')?;
        match extension {
            "py" | "pyi" | "pyw" => Some(Self::Python),
            "js" | "mjs" | "cjs" | "jsx" => Some(Self::JavaScript),
            "ts" | "mts" | "cts" => Some(Self::TypeScript),
            "tsx" => Some(Self::Tsx),
            "rs" => Some(Self::Rust),
            "go" => Some(Self::Go),
            "java" => Some(Self::Java),
            _ => None,
        }
    }

    pub(crate) fn get_grammar(self) -> &'static tree_sitter::Language {
        match self {
            Self::Python => &PYTHON,
            Self::JavaScript => &JAVASCRIPT,
            Self::TypeScript => &TYPESCRIPT,
            Self::Tsx => &TSX,
            Self::Rust => &RUST,
            Self::Go => &GO,
            Self::Java => &JAVA,
        }
    }

    /// JavaScript or TypeScript.
    pub(crate) fn is_ecmascript(self) -> bool {
        self == Self::JavaScript || self.is_typescript()
    }

    pub(crate) fn is_typescript(self) -> bool {
        matches!(self, Self::TypeScript | Self::Tsx)
    }

    /// Whether any expression accepts a null value at run time.
    pub(crate) fn is_dynamic(self) -> bool {
        self == Self::Python || self.is_ecmascript()
    }
}
