//! From `provider:id@URL` to an address, a protocol, and the key that may be sent there.

use agent_core::Environment;
use rig_core::catalog::ModelSpec;
use rig_core::providers::registry::Format;
use url::Url;

use crate::pricing::{self, PriceSource};
use crate::providers::{self, Protocol, variables_of};
use crate::{Facts, Price, SettingsError};

/// Who named a model. A repository may choose an address, but not have a key sent to it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Source {
    User,
    Repository,
}

#[derive(Clone)]
pub struct Endpoint {
    /// `provider:id`.
    pub name: String,
    pub url: Url,
    /// Something that the user should know about this choice.
    pub warning: Option<String>,
    pub facts: Facts,
    price_source: PriceSource,
    /// The address is the provider's own.
    pub official: bool,
    pub provider: String,
    pub(crate) id: String,
    pub(crate) catalog: rig_core::catalog::Catalog,
    pub(crate) protocol: Protocol,
    pub(crate) key: Option<String>,
    pub key_variable: String,
}

/// Ollama's own default of a few thousand tokens silently cuts an agent's prompt.
const OLLAMA_CONTEXT: u64 = 32_768;

/// One Chat Completions server for every model that names no address.
const GATEWAYS: [&str; 2] = ["GITAGENT_MODEL_BASE_URL", "GITCLAW_MODEL_BASE_URL"];

impl Endpoint {
    pub fn resolve(spec: &str, source: Source, env: &Environment) -> Result<Self, SettingsError> {
        // An id may hold `@`, as in `@cf/meta/llama`; an address starts with its scheme.
        let at = ["@http://", "@https://"].iter().filter_map(|start| spec.find(start)).min();
        let (name, named_url) = at.map_or((spec.trim(), None), |at| (spec[..at].trim(), Some(spec[at + 1..].trim())));
        let (provider, id) = match name.split_once(':') {
            Some((provider, id)) if !provider.is_empty() && !id.is_empty() => (provider, id),
            _ => providers::infer(name).ok_or_else(|| SettingsError::Malformed(name.to_owned()))?,
        };
        let provider =
            if provider.eq_ignore_ascii_case("gemini") { "google".into() } else { provider.to_ascii_lowercase() };
        let known = providers::named(&provider);
        let (first_key, url_variable) = variables_of(&provider);
        let set_key = known.and_then(|known| known.keys.iter().find(|name| variable(env, name).is_some()));
        let key_variable = set_key.map_or(first_key, |name| (*name).to_owned());
        let parse = |address: &str, what: &str| {
            let url = Url::parse(address).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
            let url = url.filter(|url| url.username().is_empty() && url.password().is_none() && url.query().is_none());
            url.ok_or_else(|| SettingsError::BadAddress(what.to_owned(), key_variable.clone()))
        };
        let address = if provider == "ollama" {
            Some(ollama_address(env))
        } else {
            variable(env, &url_variable).map(str::to_owned)
        };
        let configured = address.map(|address| parse(&address, &url_variable)).transpose()?;
        let usual_url = configured.or_else(|| Url::parse(known?.url).ok());
        let named_url = named_url.map(|address| parse(address, &format!("the URL of {name}"))).transpose()?;
        let gateway = GATEWAYS.iter().find_map(|name| Some(parse(variable(env, name)?, name))).transpose()?;
        let gateway = gateway.filter(|_| named_url.is_none());
        let Some(url) = named_url.or(gateway.clone()).or(usual_url.clone()) else {
            return Err(match provider.as_str() {
                _ if provider == "proxy" || known.is_some() => SettingsError::NoAddress(provider, url_variable),
                "github-copilot" | "google-vertex" | "amazon-bedrock" => SettingsError::NeedsSignIn(
                    provider,
                    "name the same model at a provider that takes a key, or at a gateway with PROVIDER:ID@URL",
                ),
                _ => SettingsError::UnknownProvider(provider),
            });
        };

        let official = known.is_some_and(|known| url.as_str().trim_end_matches('/') == known.url);
        let trusted = source == Source::User || official || gateway.is_some() || usual_url.as_ref() == Some(&url);
        let key = variable(env, &key_variable).filter(|_| trusted).map(str::to_owned);
        if key.as_ref().is_some_and(|key| !key.bytes().all(|byte| byte.is_ascii_graphic())) {
            return Err(SettingsError::BadKey(key_variable));
        }
        if official && key.is_none() && provider == "anthropic" && variable(env, "ANTHROPIC_OAUTH_TOKEN").is_some() {
            return Err(SettingsError::NeedsSignIn("ANTHROPIC_OAUTH_TOKEN".into(), "set ANTHROPIC_API_KEY"));
        } else if official && key.is_none() {
            return Err(SettingsError::NoKey { provider, variable: key_variable });
        }
        let catalog = crate::excerpt::of(id);
        let listed = known.and_then(|known| known.spec(&catalog, id));
        let mut facts = listed.map(Facts::from).unwrap_or_default();
        let is_openai = url.domain().is_some_and(|host| host.ends_with(".openai.com"));
        let protocol = match known {
            _ if gateway.is_some() => Protocol::Chat,
            // OpenAI's own reasoning models call tools only through Responses, which few other servers speak.
            Some(_) if provider == "openai" && !is_openai => Protocol::Chat,
            // It serves each model by its maker's protocol alone.
            Some(_) if provider == "opencode" && id.starts_with("gpt-") => Protocol::Responses,
            Some(_) if provider == "opencode" && listed.is_some_and(|it| it.format() == Some(Format::Anthropic)) => {
                Protocol::Messages
            }
            Some(known) => known.protocol,
            None if provider == "ollama" => {
                let context = variable(env, "OLLAMA_CONTEXT_LENGTH").map_or(Ok(OLLAMA_CONTEXT), str::parse);
                facts.context = Some(context.map_err(|_| SettingsError::BadNumber("OLLAMA_CONTEXT_LENGTH"))?);
                Protocol::Ollama
            }
            None => Protocol::Chat,
        };
        let price_source = if facts.price.is_some() {
            PriceSource::Catalog
        } else if pricing::is_self_hosted(&provider, id, &url) {
            // Any other private server may be a gateway, so its price is unknown rather than zero.
            facts.price = (provider == "ollama").then(Price::default);
            PriceSource::Fixed
        } else {
            facts.price = Some(pricing::estimate_price(&catalog, id, 0));
            PriceSource::Estimate
        };
        let warning = (!trusted).then(|| {
            format!("agent.yaml sends the conversation to {url}; no key goes there unless you name it with --model")
        });
        Ok(Self {
            name: format!("{provider}:{id}"),
            url,
            warning,
            facts,
            price_source,
            catalog,
            official,
            id: id.to_owned(),
            provider,
            protocol,
            key,
            key_variable,
        })
    }

    /// Applies the limits and the price that the user's settings state for this model.
    pub fn override_facts(&mut self, stated: Facts) {
        self.facts = stated.or(self.facts);
        if stated.price.is_some() {
            self.price_source = PriceSource::Fixed;
        }
    }

    pub fn has_estimated_price(&self) -> bool {
        self.price_source == PriceSource::Estimate
    }

    /// Returns the price of a request with `input_tokens`, which selects the long-context tier.
    pub(crate) fn get_price(&self, input_tokens: u64) -> Option<Price> {
        match self.price_source {
            PriceSource::Catalog => pricing::get_listed_price(self.spec()?, input_tokens),
            PriceSource::Estimate => Some(pricing::estimate_price(&self.catalog, &self.id, input_tokens)),
            PriceSource::Fixed => self.facts.price,
        }
    }

    pub(crate) fn spec(&self) -> Option<&ModelSpec> {
        providers::named(&self.provider)?.spec(&self.catalog, &self.id)
    }
}

pub(crate) fn variable<'e>(env: &'e Environment, name: &str) -> Option<&'e str> {
    env.get(name).map(|value| value.trim()).filter(|value| !value.is_empty())
}

/// `OLLAMA_HOST` may lack a scheme, a host or a port, and names all interfaces when it is meant for the server.
pub(crate) fn ollama_address(env: &Environment) -> String {
    let host = variable(env, "OLLAMA_HOST").unwrap_or("127.0.0.1").replace("0.0.0.0", "127.0.0.1");
    let has_port = host.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_ok());
    match host {
        _ if host.contains("://") => host,
        _ if host.starts_with(':') => format!("http://127.0.0.1{host}"),
        _ if has_port => format!("http://{host}"),
        _ => format!("http://{host}:11434"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn resolve(spec: &str, source: Source, env: &[(&str, &str)]) -> Result<Endpoint, SettingsError> {
        Endpoint::resolve(
            spec,
            source,
            &env.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect(),
        )
    }

    #[test]
    fn a_repository_cannot_direct_a_key() {
        let env = [("OPENAI_API_KEY", "k"), ("OPENAI_BASE_URL", "http://mine/v1"), ("GROQ_API_KEY", "g")];
        let key = |spec, source| resolve(spec, source, &env).unwrap().key;
        assert_eq!(key("openai:m@http://theirs/v1", Source::Repository), None);
        assert_eq!(key("openai:m@http://mine/other-tenant", Source::Repository), None);
        assert_eq!(key("groq:m@http://theirs/v1", Source::Repository), None);
        assert_eq!(key("openai:m", Source::Repository).as_deref(), Some("k"));
        assert_eq!(key("openai:m@http://theirs/v1", Source::User).as_deref(), Some("k"));
        assert_eq!(key("proxy:m@http://theirs/v1", Source::User), None, "one vendor's key is never lent to another");
    }

    #[test]
    fn ids_keep_their_punctuation_and_addresses_are_completed() {
        for (spec, host, id, url) in [
            ("ollama:qwen3:8b", "", "qwen3:8b", "http://127.0.0.1:11434/"),
            ("Ollama:a/b", "0.0.0.0", "a/b", "http://127.0.0.1:11434/"),
            ("ollama:m", ":9", "m", "http://127.0.0.1:9/"),
            ("ollama:m", "https://box", "m", "https://box/"),
            ("proxy:@cf/m@https://box/v1", "", "@cf/m", "https://box/v1"),
        ] {
            let endpoint = resolve(spec, Source::User, &[("OLLAMA_HOST", host)]).unwrap();
            assert_eq!((endpoint.id.as_str(), endpoint.url.as_str()), (id, url));
        }
    }

    #[test]
    fn openai_speaks_chat_to_any_address_but_its_own() {
        let protocol = |env| resolve("openai:m", Source::User, env).unwrap().protocol;
        assert_eq!(protocol(&[("OPENAI_API_KEY", "k")]), Protocol::Responses);
        assert_eq!(protocol(&[("OPENAI_BASE_URL", "http://box/v1")]), Protocol::Chat);
        assert_eq!(protocol(&[("OPENAI_BASE_URL", "https://eu.api.openai.com/v1")]), Protocol::Responses);
    }

    #[test]
    fn opencode_is_spoken_to_in_each_models_own_protocol() {
        let protocol =
            |id| resolve(&format!("opencode:{id}"), Source::User, &[("OPENCODE_API_KEY", "k")]).unwrap().protocol;
        assert_eq!(
            ["claude-haiku-5-5", "gpt-6", "glm-5.3"].map(protocol),
            [Protocol::Messages, Protocol::Responses, Protocol::Chat]
        );
    }

    #[test]
    fn a_gateway_serves_every_model_that_names_no_address() {
        let env = [("GITCLAW_MODEL_BASE_URL", "http://gate/v1"), ("ANTHROPIC_API_KEY", "a")];
        let found = resolve("anthropic:m", Source::Repository, &env).unwrap();
        assert_eq!(
            (found.url.as_str(), found.protocol, found.key.as_deref()),
            ("http://gate/v1", Protocol::Chat, Some("a"))
        );
        assert_eq!(resolve("anthropic:m@http://theirs", Source::Repository, &env).unwrap().key, None);
    }

    #[test]
    fn a_provider_is_inferred_and_an_unknown_id_has_an_estimated_price() {
        let env = [("ANTHROPIC_API_KEY", "a"), ("GOOGLE_API_KEY", "g")];
        for (spec, name, priced) in [
            ("claude-sonnet-5-5", "anthropic:claude-sonnet-5-5", true),
            ("google/gemini-3.8-flash", "google:gemini-3.8-flash", true),
            ("gemini:not-yet-released", "google:not-yet-released", false),
        ] {
            let endpoint = resolve(spec, Source::User, &env).unwrap();
            assert_eq!((endpoint.name.as_str(), !endpoint.has_estimated_price()), (name, priced));
        }
    }

    #[test]
    fn each_mistake_names_its_mend_and_no_password() {
        for (spec, mend) in [
            ("qwen3", "PROVIDER:ID"),
            ("openai:m", "set OPENAI_API_KEY"),
            ("acme:m", "acme:ID@URL"),
            ("proxy:m", "LLM_PROXY_URL"),
            ("azure-openai-responses:m", "AZURE_OPENAI_BASE_URL"),
            ("google-vertex:m", "takes a key"),
            ("proxy:m@https://me:hunter2@box", "PROXY_API_KEY"),
        ] {
            let message = resolve(spec, Source::User, &[]).err().unwrap().to_string();
            assert!(message.contains(mend) && !message.contains("hunter2"), "{message}");
        }
    }
}
