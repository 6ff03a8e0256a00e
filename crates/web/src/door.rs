//! Who gets in. There is no cookie, which the browser would also send to any other server on this machine.

use std::net::IpAddr;

use axum::http::header::{AUTHORIZATION, HOST, ORIGIN};
use axum::http::{HeaderMap, StatusCode, Uri};
use ring::rand::SystemRandom;
use url::{Host, Url};

const SHORTEST_TOKEN: usize = 16;

pub struct Door {
    token: String,
    /// That of the listener.
    address: IpAddr,
    /// Under which a proxy serves it.
    public: Option<Url>,
}

impl Door {
    /// Without a `token`, one is made up. The error says what a token must be.
    pub fn new(token: Option<String>, address: IpAddr, public: Option<Url>) -> Result<Self, String> {
        let token = token.unwrap_or_else(random);
        let is_plain = token.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
        let fits = is_plain && token.len() >= SHORTEST_TOKEN;
        fits.then_some(Self { token, address, public })
            .ok_or(format!("{SHORTEST_TOKEN} or more letters, digits, - and _"))
    }

    pub fn token(&self) -> &str {
        &self.token
    }

    pub(crate) fn admit(&self, uri: &Uri, headers: &HeaderMap) -> Result<(), (StatusCode, &'static str)> {
        let header = |name| headers.get(name).map(|value| value.to_str().unwrap_or("?"));
        let own = header(HOST)
            .filter(|host| !host.contains(['@', '/']))
            .and_then(|it| Url::parse(&format!("http://{it}")).ok());
        // A stranger can make a name lead here, but not a number.
        let is_ours = |ip: IpAddr| ip.is_loopback() || ip == self.address || self.address.is_unspecified();
        let is_known = |url: &Url| match url.host() {
            Some(Host::Ipv4(ip)) => is_ours(ip.into()),
            Some(Host::Ipv6(ip)) => is_ours(ip.into()),
            name => name == Some(Host::Domain("localhost")) || self.public.as_ref().is_some_and(|it| it.host() == name),
        };
        let Some(own) = own.filter(is_known) else {
            return Err((StatusCode::FORBIDDEN, "this is not one of the server's names\nhint: start it with --url"));
        };
        let is_own =
            |origin: &str| [&own].into_iter().chain(&self.public).any(|it| it.origin().ascii_serialization() == origin);
        if !header(ORIGIN).is_none_or(is_own) {
            return Err((StatusCode::FORBIDDEN, "other sites may not ask"));
        }
        let in_query = || uri.query()?.split('&').find_map(|pair| pair.strip_prefix("token="));
        let given = header(AUTHORIZATION).and_then(|it| it.strip_prefix("Bearer ")).or_else(in_query);
        // By their digests, so that the time taken tells nothing.
        match given.map(agent_secrets::fingerprint) == Some(agent_secrets::fingerprint(&self.token)) {
            true => Ok(()),
            false => Err((
                StatusCode::UNAUTHORIZED,
                "the token is missing or wrong\nhint: open the address that `git agent serve` printed at its last start",
            )),
        }
    }
}

pub(crate) fn random() -> String {
    let bytes = ring::rand::generate(&SystemRandom::new()).expect("the system has random numbers");
    format!("{:032x}", u128::from_le_bytes(bytes.expose()))
}
