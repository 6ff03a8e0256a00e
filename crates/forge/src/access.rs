//! Which forge is behind a remote's address, and which of the user's tokens may go there.

use std::collections::{BTreeMap, HashMap};
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Mutex;
use url::Url;

use crate::{Error, Result};

const PROBE_PATIENCE: Duration = Duration::from_secs(10);
const GITEA_HOSTS: [&str; 2] = ["codeberg.org", "gitea.com"];
const OTHER_HOSTS: [&str; 4] = ["gitlab.com", "bitbucket.org", "dev.azure.com", "git.sr.ht"];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    GitHub,
    /// Forgejo too.
    Gitea,
}

/// The user's setting.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Choice {
    #[default]
    Detect,
    Is(Kind),
    None,
}

impl FromStr for Choice {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        match name.to_ascii_lowercase().as_str() {
            "github" => Ok(Self::Is(Kind::GitHub)),
            "gitea" | "forgejo" => Ok(Self::Is(Kind::Gitea)),
            "none" => Ok(Self::None),
            _ => Err("github, gitea, forgejo or none"),
        }
    }
}

/// What the user has said about forges. All of it is trusted.
#[derive(Default, Clone)]
pub struct Access {
    choice: Choice,
    url: Option<Url>,
    env: BTreeMap<String, String>,
    /// By [`Server::host`].
    tokens: BTreeMap<String, String>,
    probed: Arc<Mutex<HashMap<Url, Option<Kind>>>>,
}

/// A repository on a forge.
#[derive(Clone)]
pub struct Server {
    pub kind: Kind,
    pub api: Url,
    /// `owner/name`.
    pub repo: String,
    pub token: Option<String>,
    /// Where to put a token for it.
    pub variable: &'static str,
}

impl Server {
    /// With its port, if that is not the usual one.
    pub fn host(&self) -> String {
        self.api.authority().trim_start_matches("api.").to_owned()
    }
}

impl Access {
    /// `url` is the address of the forge, or of its API.
    pub fn new(choice: Choice, url: Option<Url>, env: BTreeMap<String, String>) -> Self {
        Self { choice, url, env, ..Self::default() }
    }

    /// Each token is for one [`Server::host`], where no variable has one.
    pub fn with(self, tokens: BTreeMap<String, String>) -> Self {
        Self { tokens, ..self }
    }

    pub fn names_a_forge(&self) -> bool {
        self.url.is_some()
    }

    /// Where `owner/name` is when no remote says so.
    pub fn address_of(&self, full_name: &str) -> String {
        let named = self.url.clone().or_else(|| self.address_in("GITHUB_SERVER_URL"));
        let web = named.as_ref().map_or("https://github.com", |url| url.as_str().trim_end_matches('/'));
        let web = web.trim_end_matches("/api/v1").trim_end_matches("/api/v3").replacen("://api.", "://", 1);
        format!("{web}/{full_name}.git")
    }

    /// `None` for a plain remote. An unknown server is asked what it is, without a token.
    pub async fn find(&self, address: &str) -> Result<Option<Server>> {
        let Some(Place { web, is_web, repo }) = Place::of(address).filter(|_| self.choice != Choice::None) else {
            return Ok(None);
        };
        let host = web.as_ref().and_then(Url::host_str).unwrap_or_default().to_owned();
        let is_here = |url: &Url| url.host_str().is_some_and(|it| it == host || it.strip_prefix("api.") == Some(&host));
        let is_public = host == "github.com" || GITEA_HOSTS.contains(&&*host) || OTHER_HOSTS.contains(&&*host);
        let named = self.url.as_ref().filter(|url| is_here(url) || !is_web && !is_public);
        let actions =
            self.address_in("GITHUB_SERVER_URL").unwrap_or_else(|| https("github.com").expect("a plain host"));
        let actions_api = self.address_in("GITHUB_API_URL").filter(|_| is_here(&actions));
        let Some(root) = named.or(actions_api.as_ref()).or(web.as_ref()) else { return Ok(None) };
        let path = root.path().trim_end_matches('/');
        let kind = match self.choice {
            _ if host == "github.com" || host.ends_with(".ghe.com") => Some(Kind::GitHub),
            _ if is_public => GITEA_HOSTS.contains(&&*host).then_some(Kind::Gitea),
            Choice::Is(kind) => Some(kind),
            _ if path.ends_with("/api/v1") => Some(Kind::Gitea),
            _ if path.ends_with("/api/v3") => Some(Kind::GitHub),
            // A host that is reached over ssh need not serve the web.
            _ => self.probe(root).await.or_else(|why| if is_web || named.is_some() { Err(why) } else { Ok(None) })?,
        };
        let Some(kind) = kind else { return Ok(None) };
        let is_vouched_for = named.is_some()
            || is_here(&actions)
            || host == "github.com"
            || self.choice != Choice::Detect && !is_public
            || self.env.get("GH_HOST") == Some(&host);
        let own: &[&str] = match kind {
            Kind::GitHub if host == "github.com" => &[],
            Kind::GitHub => &["GH_ENTERPRISE_TOKEN"],
            Kind::Gitea => &["GITEA_TOKEN", "FORGEJO_TOKEN"],
        };
        let github = ["GITHUB_TOKEN", "GH_TOKEN"].iter().filter(|_| is_vouched_for);
        let variables: Vec<_> = own.iter().chain(github).copied().collect();
        let token = variables.iter().find_map(|name| self.variable(name)).map(str::to_owned);
        let api = if actions_api.as_ref() == Some(root) { root.clone() } else { api_of(kind, root) };
        let mut server = Server { kind, api, repo, token, variable: variables[0] };
        server.token = server.token.take().or_else(|| self.tokens.get(&server.host()).cloned());
        Ok(Some(server))
    }

    fn variable(&self, name: &str) -> Option<&str> {
        self.env.get(name).map(|value| value.trim()).filter(|value| !value.is_empty())
    }

    fn address_in(&self, variable: &str) -> Option<Url> {
        self.variable(variable)?.parse().ok()
    }

    async fn probe(&self, root: &Url) -> Result<Option<Kind>> {
        let mut probed = self.probed.lock().await;
        if let Some(known) = probed.get(root) {
            return Ok(*known);
        }
        let unanswered = |why| Error::Unanswered { request: format!("GET {root}"), why };
        let client = agent_http::client(root).map_err(unanswered)?;
        let ask = async |path: &str| {
            let sent = client.get(below(root, path)).timeout(PROBE_PATIENCE).send().await;
            let answer = sent.map_err(|why| unanswered(agent_http::innermost(&why)))?;
            match answer.status() {
                status if status.is_server_error() => Err(unanswered(format!("HTTP {status}"))),
                _ => Ok(answer),
            }
        };
        let version = agent_http::body(ask("api/v1/version").await?, 1).await.unwrap_or_default();
        let version: serde_json::Value = serde_json::from_slice(&version).unwrap_or_default();
        let kind = if version["version"].is_string()
            || version["message"].as_str().is_some_and(|it| it.contains("signed in"))
        {
            Some(Kind::Gitea)
        } else {
            let meta = ask("api/v3/meta").await?;
            meta.headers().keys().any(|name| name.as_str().starts_with("x-github-")).then_some(Kind::GitHub)
        };
        probed.insert(root.clone(), kind);
        Ok(kind)
    }
}

/// A remote's address, taken apart.
struct Place {
    /// What comes before the owner. `None` for a folder.
    web: Option<Url>,
    /// Whether git itself speaks HTTP to it.
    is_web: bool,
    repo: String,
}

impl Place {
    fn of(address: &str) -> Option<Self> {
        let address = address.trim_end_matches('/').trim_end_matches(".git");
        let (rest, name) = address.rsplit_once('/')?;
        let (server, owner) = rest.rsplit_once(['/', ':'])?;
        let is_plain = |it: &str| {
            !it.trim_matches('.').is_empty() && it.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
        };
        let is_web = server.starts_with("http://") || server.starts_with("https://");
        let web = match Url::parse(server).ok().filter(Url::has_host) {
            Some(mut url) if is_web => url.set_username("").and(url.set_password(None)).ok().map(|()| url),
            Some(url) => https(url.host_str()?),
            None if server.is_empty() || server.contains('/') => None,
            None => https(server.rsplit('@').next()?.trim_end_matches(':')),
        };
        // In `http://host:8080/name` there is no owner.
        let has_owner = !is_web || rest[server.len()..].starts_with('/');
        (has_owner && is_plain(owner) && is_plain(name)).then(|| Self { web, is_web, repo: format!("{owner}/{name}") })
    }
}

fn https(host: &str) -> Option<Url> {
    format!("https://{}", if host == "ssh.github.com" { "github.com" } else { host }).parse().ok()
}

pub(crate) fn below(root: &Url, path: &str) -> Url {
    let mut url = root.clone();
    url.set_path(&format!("{}/{path}", root.path().trim_end_matches('/')));
    url
}

fn api_of(kind: Kind, root: &Url) -> Url {
    let host = root.host_str().unwrap_or_default();
    match kind {
        _ if root.path().contains("/api/v") => root.clone(),
        Kind::GitHub if host.starts_with("api.") => root.clone(),
        Kind::GitHub if host == "github.com" || host.ends_with(".ghe.com") => {
            https(&format!("api.{host}")).unwrap_or_else(|| root.clone())
        }
        Kind::GitHub => below(root, "api/v3"),
        Kind::Gitea => below(root, "api/v1"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// None of these asks a server.
    #[tokio::test]
    async fn the_forge_follows_from_the_address_and_a_token_goes_only_where_it_belongs() {
        let env = [("GITHUB_TOKEN", "hub"), ("GITEA_TOKEN", "tea")].map(|(name, value)| (name.into(), value.into()));
        let (hub, tea) = (Choice::Is(Kind::GitHub), Choice::Is(Kind::Gitea));
        for (address, choice, url, expected) in [
            ("git@github.com:o/n.git", Choice::Detect, "", "https://api.github.com/ o/n hub"),
            ("ssh://git@ssh.github.com:443/o/n", tea, "https://corp.test", "https://api.github.com/ o/n hub"),
            ("https://acme.ghe.com/o/n/", Choice::Detect, "", "https://api.acme.ghe.com/ o/n "),
            ("https://codeberg.org/o/n.git", hub, "", "https://codeberg.org/api/v1 o/n tea"),
            ("https://me:pw@corp.test/o/n.git", hub, "", "https://corp.test/api/v3 o/n hub"),
            ("http://corp.test:8/git/o/n", tea, "", "http://corp.test:8/git/api/v1 o/n tea"),
            ("work:o/n", Choice::Detect, "https://corp.test/api/v3", "https://corp.test/api/v3 o/n hub"),
            ("https://gitlab.com/o/n.git", hub, "https://corp.test", ""),
            ("https://github.com/o/n", Choice::None, "", ""),
            ("http://corp.test:8/n.git", tea, "", ""),
            ("/srv/o/n.git", tea, "", ""),
        ] {
            let found = Access::new(choice, url.parse().ok(), env.clone().into()).find(address).await.unwrap();
            let found = found.map(|it| format!("{} {} {}", it.api, it.repo, it.token.unwrap_or_default()));
            assert_eq!(found.unwrap_or_default(), expected, "{address}");
        }
    }
}
