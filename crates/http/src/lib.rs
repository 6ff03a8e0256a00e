//! The HTTP client for one address. Knows nothing of what is said through it.

use std::time::Duration;

use url::{Host, Url};

const CONNECT_LIMIT: Duration = Duration::from_secs(15);
/// How long a reply may be silent. A local model on a CPU reads a long prompt for many minutes.
const SILENCE_LIMIT: Duration = Duration::from_secs(300);
const LOCAL_SILENCE_LIMIT: Duration = Duration::from_secs(1800);

pub fn is_local(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(ip)) => ip.is_loopback(),
        Some(Host::Ipv6(ip)) => ip.is_loopback(),
        host => host == Some(Host::Domain("localhost")),
    }
}

pub fn client(url: &Url) -> Result<reqwest::Client, String> {
    build(url, reqwest::Client::builder())
}

/// For a request that becomes a WebSocket.
pub fn upgrading_client(url: &Url) -> Result<reqwest::Client, String> {
    build(url, reqwest::Client::builder().http1_only())
}

fn build(url: &Url, client: reqwest::ClientBuilder) -> Result<reqwest::Client, String> {
    // This fails only if the program that embeds us has chosen a provider already.
    #[expect(deprecated, reason = "the alternative needs a C build of aws-lc")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let mut client = client
        .user_agent(concat!("git-agent/", env!("CARGO_PKG_VERSION")))
        // A redirect could carry the key or the conversation to a host that the user never named.
        .redirect(reqwest::redirect::Policy::none())
        .connect_timeout(CONNECT_LIMIT)
        .read_timeout(SILENCE_LIMIT);
    if is_local(url) {
        client = client.no_proxy().read_timeout(LOCAL_SILENCE_LIMIT);
    }
    if url.scheme() == "http" {
        // Saves loading the system's roots.
        client = client.tls_certs_only([]);
    }
    client
        .build()
        .map_err(|why| format!("cannot set up HTTPS: {}\nhint: install your system's CA certificates", innermost(&why)))
}

/// The whole body, or why there is none.
pub async fn body(mut response: reqwest::Response, megabytes: usize) -> Result<Vec<u8>, String> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(|why| innermost(&why.without_url()))? {
        body.extend(chunk);
        if body.len() > megabytes << 20 {
            return Err(format!("the response is over the limit of {megabytes} MB"));
        }
    }
    Ok(body)
}

/// The cause at the bottom of an error, which is the one that says something.
pub fn innermost(error: &(dyn std::error::Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error).to_string()
}
