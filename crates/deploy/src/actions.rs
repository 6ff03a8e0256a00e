//! The workflows for GitHub Actions.

use crate::template::{block, fill, is_odd, quote};
use crate::{File, Luggage, VERSION};

pub const CYCLE_FILE: &str = "git-agent.yml";
const VERIFY_FILE: &str = "git-agent-verify.yml";

#[derive(Debug, Clone)]
pub struct Actions {
    pub base: String,
    pub cron: String,
    /// Runners that work side by side.
    pub jobs: usize,
    /// The address of git-agent's own repository. It may be empty.
    pub source: String,
    /// The project's own workflows to start, by their files.
    pub dispatch: Vec<String>,
    /// What makes an issue a task.
    pub label: String,
    pub mention: String,
    /// The fleet uses repositories beside the workflow's own.
    pub reaches_out: bool,
}

impl Actions {
    /// The error is a text that Actions would not take as text.
    pub fn files(&self, Luggage { settings, keys, arguments }: &Luggage) -> Result<[File; 2], String> {
        let Self { base, cron, source, label, mention, .. } = self;
        let literals = || [source, label, mention].into_iter().chain(&self.dispatch);
        let is_plain = |key: &&String| key.bytes().all(|it| it.is_ascii_alphanumeric() || it == b'_');
        let lines = || [base, cron].into_iter().chain(literals()).chain(arguments);
        let odd = lines()
            .chain([settings])
            .find(|text| text.contains("${{"))
            .or(lines().find(|text| text.contains(is_odd)))
            .or(literals().find(|text| text.contains("}}")))
            .or(keys.iter().find(|key| !is_plain(key)));
        if let Some(odd) = odd {
            return Err(odd.clone());
        }
        let literal = |text: &str| format!("'{}'", text.replace('\'', "''"));
        let dispatch = Vec::from_iter([VERIFY_FILE].into_iter().chain(self.dispatch.iter().map(String::as_str)));
        let source = quote(&format!("${{{{ vars.GIT_AGENT_SOURCE || {} }}}}", literal(source)));
        let install = include_str!("templates/install.sh").lines().filter(|line| !line.starts_with('#'));
        let install = Vec::from_iter(install).join("\n");
        let prepare = |cache| {
            let values = [("cache", cache), ("version", VERSION), ("source", &source), ("install", &install)];
            fill(include_str!("templates/prepare.yml"), &values)
        };
        let dispatch = format!("${{{{ env.HAS_TOKEN == 'false' && {} || '' }}}}", literal(&dispatch.join(",")));
        let cycle = fill(
            include_str!("templates/cycle.yml"),
            &[
                ("base", &quote(base)),
                ("cron", &quote(cron)),
                ("label", &literal(label)),
                ("mention", &literal(mention)),
                ("workers", &format!("{:?}", Vec::from_iter(1..=self.jobs))),
                ("prepare", &prepare("cache")),
                ("owner", if self.reaches_out { "owner: ${{ github.repository_owner }}" } else { "" }),
                ("keys", &String::from_iter(keys.iter().map(|key| format!("{key}: ${{{{ secrets.{key} }}}}\n")))),
                ("dispatch", &quote(&dispatch)),
                ("settings", &block(settings)),
                ("arguments", &String::from_iter(arguments.iter().map(|it| format!(" {}", shell_word(it))))),
            ],
        );
        let verify = fill(include_str!("templates/verify.yml"), &[("prepare", &prepare("cache/restore"))]);
        Ok([(CYCLE_FILE, cycle), (VERIFY_FILE, verify)]
            .map(|(name, text)| File { path: format!(".github/workflows/{name}"), text }))
    }
}

fn shell_word(text: &str) -> String {
    shlex::try_quote(text).expect("it has no control character").into_owned()
}
