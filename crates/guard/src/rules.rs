//! The `guard:` section of a project's settings.

use agent_core::{FileResult as Result, Settings};
use globset::{Glob, GlobSet, GlobSetBuilder};
use regex::Regex;

use crate::Finding;

/// Those that can be turned off. A secret, and a change to CI or to a gate, cannot.
const OPTIONAL: &str = "placeholder elision fake-path todo any default-collection conflict-marker build-output huge-file \
                        leftover-file lint-suppressed test-skipped test-removed test-weakened test-aware runner-changed";

/// Which rules apply, and to which files. By default all do.
#[derive(Debug, Clone)]
pub struct Rules {
    off: Vec<String>,
    ignored: GlobSet,
    pub(crate) largest_file: usize,
    /// The project's own, by name.
    pub(crate) forbidden: Vec<(String, Regex)>,
}

impl Default for Rules {
    fn default() -> Self {
        Self { off: Vec::new(), ignored: GlobSet::empty(), largest_file: 1 << 20, forbidden: Vec::new() }
    }
}

impl Rules {
    /// A misspelt name is an error, since the rule would not do what the project believes.
    pub fn read(mut guard: Settings) -> Result<Self> {
        let (mut rules, optional) =
            (Self { off: guard.list("disable")?, ..Self::default() }, Vec::from_iter(OPTIONAL.split(' ')));
        let names = format!("names from {}", optional.join(", "));
        rules.off.iter_mut().for_each(|name| *name = name.to_ascii_lowercase().replace('_', "-"));
        if rules.off.iter().any(|name| !optional.contains(&name.as_str())) {
            return Err(guard.wrong("disable", &names));
        }
        for name in optional {
            rules.off.extend((guard.flag(name)? == Some(false)).then(|| name.to_owned()));
        }
        let mut ignored = GlobSetBuilder::new();
        for glob in guard.list("ignore")? {
            for glob in [glob.trim_end_matches('/').to_owned(), format!("{}/**", glob.trim_end_matches('/'))] {
                ignored
                    .add(Glob::new(&glob).map_err(|_| guard.wrong("ignore", "patterns such as vendor/ or *.min.js"))?);
            }
        }
        rules.ignored = ignored.build().map_err(|_| guard.wrong("ignore", "fewer patterns"))?;
        rules.largest_file = guard.count("max_file_kb")?.map_or(rules.largest_file, |kb| kb as usize * 1024);
        for (name, text) in guard.pairs("forbid")? {
            let regex = Regex::new(&format!("(?m){text}"))
                .map_err(|_| guard.wrong(&format!("forbid.{name}"), "a regular expression"))?;
            rules.forbidden.push((name, regex));
        }
        let Some(key) = guard.entries().keys().next().cloned() else { return Ok(rules) };
        Err(guard.fault(
            &key,
            format!("unknown key `guard.{key}`"),
            format!("use disable, ignore, max_file_kb, forbid, or {names}"),
        ))
    }

    pub fn disable(&mut self, rule: &str) {
        self.off.push(rule.to_owned());
    }

    pub fn apply_to(&self, finding: &Finding) -> bool {
        let is_fixed = ["secret", "ci-changed", "gate-changed"].contains(&finding.rule.as_str());
        // The settings spell out what they forbid.
        let is_own =
            finding.path.starts_with(".git-agent.y") && self.forbidden.iter().any(|(name, _)| *name == finding.rule);
        is_fixed || !is_own && !self.off.contains(&finding.rule) && !self.ignored.is_match(&finding.path)
    }
}
