//! Parses the part of the shell's grammar that gates commonly use: lists, pipelines, groups and simple commands.

use agent_core::pattern;

const MAX_GROUP_DEPTH: usize = 16;
const UNSUPPORTED_KEYWORDS: [&str; 8] = ["if", "for", "while", "until", "case", "function", "select", "[["];

/// Lists that are separated by `;` or a line break.
pub(super) type Script = Vec<AndOrList>;

pub(super) struct AndOrList {
    pub text: String,
    pub pipelines: Vec<Pipeline>,
    /// Whether it has an `||`.
    pub has_alternatives: bool,
}

pub(super) struct Pipeline {
    pub text: String,
    pub commands: Vec<Command>,
}

pub(super) struct Command {
    pub text: String,
    pub body: CommandBody,
    pub redirections: Vec<String>,
}

pub(super) enum CommandBody {
    Simple(Vec<Word>),
    Subshell(Script),
    Braces(Script),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Word {
    /// As it is written.
    pub source: String,
    /// Without quotes. Expansions stay as they are written.
    pub value: String,
    pub has_expansion: bool,
}

impl Word {
    pub fn from_value(value: &str) -> Self {
        Self { source: super::quote_shell_word(value), value: value.to_owned(), has_expansion: false }
    }
}

pub(super) fn join_words(words: &[Word]) -> String {
    words.iter().map(|word| word.source.as_str()).collect::<Vec<_>>().join(" ")
}

/// `None` for a syntax error, and for conditionals, loops, functions, here-documents and background jobs.
pub(super) fn parse_script(source: &str) -> Option<Script> {
    let mut parser = Parser { source, offset: 0, depth: 0 };
    let script = parser.parse_script()?;
    parser.get_rest().is_empty().then_some(script)
}

struct Parser<'a> {
    source: &'a str,
    offset: usize,
    depth: usize,
}

impl<'a> Parser<'a> {
    fn parse_script(&mut self) -> Option<Script> {
        let mut lists = Vec::new();
        loop {
            self.skip_line_breaks();
            if self.is_at_script_end() {
                return Some(lists);
            }
            lists.push(self.parse_list()?);
            let has_separator = self.consume(";") || self.consume("\n");
            if !has_separator && !self.is_at_script_end() {
                return None;
            }
        }
    }

    fn parse_list(&mut self) -> Option<AndOrList> {
        let mut list = AndOrList { text: String::new(), pipelines: Vec::new(), has_alternatives: false };
        loop {
            let pipeline = self.parse_pipeline()?;
            list.text.push_str(&pipeline.text);
            list.pipelines.push(pipeline);
            if self.consume("&&") {
                list.text.push_str(" && ");
            } else if self.consume("||") {
                list.text.push_str(" || ");
                list.has_alternatives = true;
            } else {
                return Some(list);
            }
            self.skip_line_breaks();
        }
    }

    fn parse_pipeline(&mut self) -> Option<Pipeline> {
        let mut commands = vec![self.parse_command()?];
        while !self.get_rest().starts_with("||") && self.consume("|") {
            self.skip_line_breaks();
            commands.push(self.parse_command()?);
        }
        let text = commands.iter().map(|command| command.text.as_str()).collect::<Vec<_>>().join(" | ");
        Some(Pipeline { text, commands })
    }

    fn parse_command(&mut self) -> Option<Command> {
        let start = self.offset;
        let mut body = if self.consume("(") {
            CommandBody::Subshell(self.parse_group(")")?)
        } else if self.consume("{ ") || self.consume("{\n") {
            CommandBody::Braces(self.parse_group("}")?)
        } else {
            CommandBody::Simple(Vec::new())
        };

        let mut redirections = Vec::new();
        let mut end = self.offset;
        loop {
            self.skip_blanks();
            let element_start = self.offset;
            if let Some(operator) = pattern!(r"^\d?(<<|>>|>&|<&|>\||<|>)").find(self.get_rest()) {
                if operator.as_str().ends_with("<<") {
                    return None;
                }
                self.offset += operator.len();
                self.skip_blanks();
                self.parse_word()?;
                redirections.push(self.source[element_start..self.offset].to_owned());
            } else if let CommandBody::Simple(words) = &mut body
                && self.peek().is_some_and(|character| !is_word_delimiter(character))
            {
                words.push(self.parse_word()?);
            } else {
                break;
            }
            end = self.offset;
        }

        if let CommandBody::Simple(words) = &body
            && words.first().is_none_or(|word| UNSUPPORTED_KEYWORDS.contains(&word.source.as_str()))
        {
            return None;
        }
        Some(Command { text: self.source[start..end].to_owned(), body, redirections })
    }

    fn parse_group(&mut self, closing: &str) -> Option<Script> {
        if self.depth == MAX_GROUP_DEPTH {
            return None;
        }
        self.depth += 1;
        let script = self.parse_script()?;
        self.depth -= 1;
        (self.consume(closing) && !script.is_empty()).then_some(script)
    }

    fn parse_word(&mut self) -> Option<Word> {
        let start = self.offset;
        let mut word = Word { source: String::new(), value: String::new(), has_expansion: false };
        let mut is_in_double_quotes = false;
        while let Some(character) = self.peek() {
            if !is_in_double_quotes && is_word_delimiter(character) {
                break;
            }
            self.advance();
            match character {
                '"' => is_in_double_quotes = !is_in_double_quotes,
                '\'' if !is_in_double_quotes => word.value.push_str(self.read_until('\'')?),
                '\\' => {
                    let escaped = self.advance()?;
                    if is_in_double_quotes && !"$`\"\\\n".contains(escaped) {
                        word.value.push('\\');
                    }
                    if escaped != '\n' {
                        word.value.push(escaped);
                    }
                }
                '$' | '`' => {
                    let expansion_start = self.offset - 1;
                    self.skip_expansion(character)?;
                    word.value.push_str(&self.source[expansion_start..self.offset]);
                    word.has_expansion = true;
                }
                _ => word.value.push(character),
            }
        }
        word.source = self.source[start..self.offset].to_owned();
        (!is_in_double_quotes && !word.source.is_empty()).then_some(word)
    }

    /// Skips the rest of `${...}`, `$(...)` or a command in backquotes, after its `first_character`.
    fn skip_expansion(&mut self, first_character: char) -> Option<()> {
        if first_character == '`' {
            self.read_until('`')?;
        } else if self.consume("{") {
            self.read_until('}')?;
        } else if self.consume("(") {
            let mut open_count = 1;
            while open_count > 0 {
                match self.advance()? {
                    '(' => open_count += 1,
                    ')' => open_count -= 1,
                    '\\' => _ = self.advance()?,
                    quote @ ('\'' | '"') => _ = self.read_until(quote)?,
                    _ => {}
                }
            }
        }
        Some(())
    }

    /// Consumes `delimiter`, and returns the text before it.
    fn read_until(&mut self, delimiter: char) -> Option<&'a str> {
        let (text, _) = self.get_rest().split_once(delimiter)?;
        self.offset += text.len() + delimiter.len_utf8();
        Some(text)
    }

    /// Skips spaces, line continuations and a comment.
    fn skip_blanks(&mut self) {
        while self.consume(" ") || self.consume("\t") || self.consume("\\\n") {}
        if self.get_rest().starts_with('#') {
            self.offset += self.get_rest().find('\n').unwrap_or(self.get_rest().len());
        }
    }

    fn skip_line_breaks(&mut self) {
        self.skip_blanks();
        while self.consume("\n") {
            self.skip_blanks();
        }
    }

    fn is_at_script_end(&self) -> bool {
        matches!(self.peek(), None | Some(')' | '}'))
    }

    fn consume(&mut self, token: &str) -> bool {
        let is_next = self.get_rest().starts_with(token);
        if is_next {
            self.offset += token.len();
        }
        is_next
    }

    fn advance(&mut self) -> Option<char> {
        let character = self.peek()?;
        self.offset += character.len_utf8();
        Some(character)
    }

    fn peek(&self) -> Option<char> {
        self.get_rest().chars().next()
    }

    fn get_rest(&self) -> &'a str {
        &self.source[self.offset..]
    }
}

fn is_word_delimiter(character: char) -> bool {
    " \t\n;&|()<>".contains(character)
}
