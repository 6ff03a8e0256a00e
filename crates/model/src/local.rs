//! Picks a model when none is named.

use std::time::Duration;

use agent_core::Environment;
use serde_json::{Value, json};
use url::Url;

use crate::SettingsError;
use crate::endpoint::{ollama_address, variable};
use crate::providers::PROVIDERS;

const PATIENCE: Duration = Duration::from_secs(2);
/// How many of Ollama's models are asked whether they can call tools.
const CANDIDATES: usize = 20;

/// A model, and why it was picked: a provider whose key is set, else a server that is running.
pub async fn pick(env: &Environment) -> Result<(String, String), SettingsError> {
    if let Some(address) = variable(env, "OPENAI_BASE_URL") {
        // OpenAI's ids mean nothing to most other servers, but one that serves a single model leaves no doubt.
        if let Some([only]) = list(address, variable(env, "OPENAI_API_KEY")).await.as_deref()
            && let Some(id) = only["id"].as_str()
        {
            return Ok((format!("openai:{id}"), "it is the one model at OPENAI_BASE_URL".into()));
        }
    }
    for provider in PROVIDERS.iter().filter(|provider| !provider.default_model.is_empty()) {
        if let Some(key) = provider.keys.iter().find(|key| variable(env, key).is_some()) {
            return Ok((format!("{}:{}", provider.name, provider.default_model), format!("{key} is set")));
        }
    }
    if variable(env, "LLM_PROXY_URL").is_some() {
        return Ok(("proxy:default".to_owned(), "LLM_PROXY_URL is set".into()));
    }
    if let Some(id) = ollama(ollama_address(env).trim_end_matches('/')).await {
        return Ok((format!("ollama:{id}"), "Ollama is running".into()));
    }
    let address = format!("http://127.0.0.1:{}/v1", variable(env, "LLAMA_ARG_PORT").unwrap_or("8080"));
    // Many things listen on that port.
    let served = list(&address, None).await.into_iter().flatten().find(|model| model["owned_by"] == "llamacpp");
    let id = served.as_ref().and_then(|model| model["id"].as_str()).ok_or(SettingsError::NoModel)?;
    Ok((format!("llamacpp:{id}@{address}"), "llama.cpp is running".into()))
}

/// The model that was pulled last, among those that can call tools.
async fn ollama(address: &str) -> Option<String> {
    let client = agent_http::client(&Url::parse(address).ok()?).ok()?;
    let tags = fetch(client.get(format!("{address}/api/tags"))).await?;
    for name in tags["models"].as_array()?.iter().filter_map(|model| model["name"].as_str()).take(CANDIDATES) {
        let details = fetch(client.post(format!("{address}/api/show")).json(&json!({"model": name}))).await;
        if details.is_some_and(|it| it["capabilities"].as_array().is_some_and(|can| can.contains(&json!("tools")))) {
            return Some(name.to_owned());
        }
    }
    None
}

async fn list(address: &str, key: Option<&str>) -> Option<Vec<Value>> {
    let mut request =
        agent_http::client(&Url::parse(address).ok()?).ok()?.get(format!("{}/models", address.trim_end_matches('/')));
    if let Some(key) = key {
        request = request.bearer_auth(key);
    }
    fetch(request).await?["data"].as_array().cloned()
}

async fn fetch(request: reqwest::RequestBuilder) -> Option<Value> {
    request.timeout(PATIENCE).send().await.ok()?.error_for_status().ok()?.json().await.ok()
}
