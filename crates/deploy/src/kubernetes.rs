//! The manifests for Kubernetes.

use serde_json::json;

use crate::template::{block, fill, quote};
use crate::{Luggage, VERSION};

const PORT: &str = "9464";

#[derive(Debug, Clone, Default)]
pub struct Kubernetes {
    pub namespace: String,
    /// Default: `git-agent`, at this version.
    pub image: Option<String>,
    /// Default: the secret's `GIT_AGENT_REPO`.
    pub repo: Option<String>,
    pub pods: usize,
    /// With it, the pods are a CronJob's, and end when no task is ready.
    pub cron: Option<String>,
    /// What pods may reach beside the web and ssh: these ports of public addresses, and these ranges.
    pub ports: Vec<u16>,
    pub ranges: Vec<String>,
}

impl Kubernetes {
    pub fn manifests(&self, Luggage { settings, arguments, .. }: &Luggage) -> String {
        // Kubernetes would read `$(NAME)` as a variable, which may be a secret.
        let plain = |text: &str| text.replace('$', "$$");
        let repo = format!("--repo={}", self.repo.as_deref().map_or("$(GIT_AGENT_REPO)".into(), plain));
        let mode = if self.cron.is_some() { "--time-limit=3000" } else { "--watch" };
        let own = ["run", mode, &format!("--listen=0.0.0.0:{PORT}"), "--log-format=json", &repo].map(quote);
        let arguments = Vec::from_iter(own.into_iter().chain(arguments.iter().map(|it| quote(&plain(it)))));
        let pod = fill(
            include_str!("templates/pod.yaml"),
            &[
                ("image", &quote(self.image.as_deref().unwrap_or(&format!("git-agent:{VERSION}")))),
                ("restart", if self.cron.is_some() { "Never" } else { "Always" }),
                ("arguments", &arguments.join(", ")),
                ("settings", &block(&plain(settings))),
                ("port", PORT),
            ],
        );
        let mut ports = [&[22, 80, 443], &self.ports[..]].concat();
        ports.sort_unstable();
        ports.dedup();
        let range = |range: &String| format!("- to: [{{ipBlock: {{cidr: {}}}}}]\n", quote(range));
        let workload = match self.cron {
            Some(_) => include_str!("templates/cronjob.yaml"),
            None => include_str!("templates/deployment.yaml"),
        };
        fill(
            &[include_str!("templates/namespace.yaml"), workload].join("---\n"),
            &[
                ("namespace", &quote(&self.namespace)),
                ("pods", &self.pods.to_string()),
                ("cron", &quote(self.cron.as_deref().unwrap_or_default())),
                ("pod", &pod),
                ("port", PORT),
                ("ports", &json!(Vec::from_iter(ports.iter().map(|port| json!({"port": port})))).to_string()),
                ("ranges", &String::from_iter(self.ranges.iter().map(range))),
            ],
        )
    }
}
