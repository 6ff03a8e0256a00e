//! Finds the program that a simple command runs behind assignments and wrappers such as `npx` or `python -m`.

use agent_core::pattern;

use super::syntax::{Word, join_words};

struct Wrapper {
    words: &'static [&'static str],
    /// The wrapper's options whose value is the next word, separated by spaces.
    value_options: &'static str,
}

const COVERAGE_VALUE_OPTIONS: &str = "-r --reporter -x --exclude -n --include -i --require -e --extension -o --lines \
    --branches --functions --statements --report-dir --reports-dir --temp-dir --temp-directory --src -c --config";
const WRAPPERS: [Wrapper; 23] = [
    Wrapper { words: &["env"], value_options: "-u --unset" },
    Wrapper { words: &["cross-env"], value_options: "" },
    Wrapper { words: &["dotenv"], value_options: "-e -c -v" },
    Wrapper { words: &["exec"], value_options: "" },
    Wrapper { words: &["time"], value_options: "" },
    Wrapper { words: &["nice"], value_options: "-n" },
    Wrapper { words: &["timeout"], value_options: "-k -s" },
    Wrapper { words: &["xvfb-run"], value_options: "-s -n" },
    Wrapper { words: &["npx"], value_options: "-p --package" },
    Wrapper { words: &["bunx"], value_options: "-p --package" },
    Wrapper { words: &["npm", "exec"], value_options: "--package" },
    Wrapper { words: &["pnpm", "exec"], value_options: "" },
    Wrapper { words: &["pnpm", "dlx"], value_options: "--package" },
    Wrapper { words: &["yarn", "exec"], value_options: "" },
    Wrapper { words: &["nyc"], value_options: COVERAGE_VALUE_OPTIONS },
    Wrapper { words: &["c8"], value_options: COVERAGE_VALUE_OPTIONS },
    Wrapper {
        words: &["uv", "run"],
        value_options: "--with --extra --group --package --project -p --python --env-file",
    },
    Wrapper { words: &["uvx"], value_options: "--with --from -p --python" },
    Wrapper { words: &["poetry", "run"], value_options: "" },
    Wrapper { words: &["pipenv", "run"], value_options: "" },
    Wrapper { words: &["pdm", "run"], value_options: "" },
    Wrapper { words: &["hatch", "run"], value_options: "" },
    Wrapper { words: &["coverage", "run"], value_options: "--source --include --omit --rcfile --data-file --context" },
];

/// The words before a program's arguments.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(super) struct Prefix {
    pub source: String,
    /// With the coverage thresholds of `nyc` and `c8` turned off.
    pub source_without_coverage: String,
}

impl Prefix {
    pub fn push(&mut self, source: &str) {
        append_word(&mut self.source, source);
        append_word(&mut self.source_without_coverage, source);
    }
}

fn append_word(command: &mut String, word: &str) {
    if !command.is_empty() && !word.is_empty() {
        command.push(' ');
    }
    command.push_str(word);
}

/// Returns the wrappers at the start of `words`, and the words of the wrapped command.
pub(super) fn split_wrappers(mut words: &[Word]) -> (Prefix, &[Word]) {
    let mut prefix = Prefix::default();
    while let Some(word_count) = measure_wrapper(words) {
        let (wrapper, rest) = words.split_at(word_count);
        append_word(&mut prefix.source, &join_words(wrapper));
        append_word(&mut prefix.source_without_coverage, &remove_coverage_thresholds(wrapper));
        words = rest;
    }
    (prefix, words)
}

/// The name of the program at `word`, without its directory and script extension.
pub(super) fn get_program_name(word: &Word) -> &str {
    let name = word.value.rsplit('/').next().unwrap_or_default();
    if word.value.contains("node_modules/") { name.split('.').next().unwrap_or(name) } else { name }
}

/// The number of words that the assignment or wrapper at the start of `words` takes.
fn measure_wrapper(words: &[Word]) -> Option<usize> {
    let first = words.first()?;
    if pattern!(r"^[A-Za-z_]\w*=").is_match(&first.value) {
        return Some(1);
    }
    let program = get_program_name(first);
    let get_value = |index: usize| words.get(index).map(|word| word.value.as_str());

    if pattern!(r"^(python|pypy)[0-9.]*$").is_match(program) {
        let end = skip_options(words, 1, "-W -X");
        return (get_value(end - 1) == Some("-m") && end < words.len()).then_some(end);
    }
    if program == "node" {
        let end = skip_options(words, 1, "-r --require --import --loader");
        let runs_tests = words[..end].iter().any(|word| word.value == "--test");
        return (get_value(end)?.contains("node_modules/") && !runs_tests).then_some(end);
    }

    let wrapper = WRAPPERS.iter().find(|wrapper| {
        wrapper.words[0] == program && wrapper.words.get(1).is_none_or(|second| get_value(1) == Some(second))
    })?;
    let mut end = skip_options(words, wrapper.words.len(), wrapper.value_options);
    if program == "timeout" {
        end += 1;
    }
    // `nyc report` wraps nothing, and the operand of `yarn exec 'a && b'` is a script.
    let wrapped = get_value(end)?;
    let is_subcommand = ["report", "check-coverage", "merge", "instrument"].contains(&wrapped);
    let is_script = program == "yarn" && wrapped.contains(' ');
    (!is_subcommand && !is_script).then_some(end)
}

/// The index of the first word from `index` on that is neither an option nor the value of one.
fn skip_options(words: &[Word], mut index: usize, value_options: &str) -> usize {
    while let Some(word) = words.get(index).filter(|word| word.value.starts_with('-')) {
        let takes_value = value_options.split_whitespace().any(|option| option == word.value);
        index += if takes_value { 2 } else { 1 };
    }
    index.min(words.len())
}

fn remove_coverage_thresholds(wrapper: &[Word]) -> String {
    match wrapper.first().map(get_program_name) {
        Some("c8") => String::new(),
        // nyc stays, since its configuration may load a compiler that the tests need.
        Some("nyc") => {
            let mut words = wrapper.to_vec();
            words.retain(|word| !word.value.starts_with("--check-coverage"));
            words.insert(1, Word::from_value("--check-coverage=false"));
            join_words(&words)
        }
        _ => join_words(wrapper),
    }
}
