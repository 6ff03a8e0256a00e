//! Declarative tools that are an HTTP request. These leave from our own process, so the sandbox's rule is applied here.

use agent_http::{client, innermost, is_local};
use agent_profile::Address;
use agent_profile::workflow::as_text;
use reqwest::header::HeaderMap;
use reqwest::{Client, Method, Url};
use serde_json::{Map, Value};

use super::{Context, Failure};

const LONGEST_BODY: usize = 8 << 20;

pub(crate) fn prepare(
    url: &str,
    headers: &[(String, String)],
    context: Context,
) -> Result<(Client, Url, HeaderMap), Failure> {
    let url = Url::parse(url).map_err(|why| Failure::Retry(format!("Its URL is wrong: {why}.")))?;
    if !is_local(&url) && !context.workspace.has_network() {
        return Err(Failure::Retry(
            "There is no network here. Only the user can open it, with --allow-network.".into(),
        ));
    }
    let header = |(name, value): &(String, String)| {
        name.parse()
            .ok()
            .zip(value.parse().ok())
            .ok_or_else(|| Failure::Retry(format!("Its header {name} is not valid.")))
    };
    let headers = headers.iter().map(header).collect::<Result<_, _>>()?;
    Ok((client(&url).map_err(|why| Failure::Retry(why.to_string()))?, url, headers))
}

/// An argument that the URL names as `{name}` goes there; the others into the query, or a JSON body.
pub(super) async fn request(
    method: &str,
    address: &Address,
    named: [&Option<String>; 2],
    mut arguments: Map<String, Value>,
    context: Context<'_>,
) -> Result<String, Failure> {
    let url = fill(&address.url, &mut arguments)?;
    let (client, mut url, headers) = prepare(&url, &address.headers, context)?;
    let has_body = ["POST", "PUT", "PATCH"].contains(&method);
    let [query, body] = named.map(|name| arguments.shift_remove(name.as_ref()?));
    let query = query.as_ref().and_then(Value::as_object).into_iter().flatten();
    for (name, value) in arguments.iter().filter(|_| !has_body).chain(query) {
        let values = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
        url.query_pairs_mut().extend_pairs(values.iter().map(|value| (name, as_text(value))));
    }
    let request = client.request(method.parse().unwrap_or(Method::POST), url).headers(headers);
    let failed = |why: String| Failure::Retry(format!("The request failed: {why}."));
    let request = body.or(has_body.then(|| arguments.into())).iter().fold(request, |request, body| request.json(body));
    let response = request.send().await.map_err(|why| failed(innermost(&why.without_url())))?;
    let status = response.status();
    let body =
        String::from_utf8_lossy(&agent_http::body(response, LONGEST_BODY >> 20).await.map_err(failed)?).into_owned();
    if status.is_success() { Ok(body) } else { Err(Failure::Retry(format!("HTTP {status}\n{body}"))) }
}

/// Only after the host, so that no argument decides where the headers go.
fn fill(url: &str, arguments: &mut Map<String, Value>) -> Result<String, Failure> {
    let after_scheme = url.find("://").map_or(0, |at| at + 3);
    let (host, rest) = url.split_at(url[after_scheme..].find(['/', '?']).map_or(url.len(), |at| after_scheme + at));
    let mut rest = rest.to_owned();
    for name in arguments.keys().cloned().collect::<Vec<_>>() {
        let place = format!("{{{name}}}");
        let Some(value) = rest.contains(&place).then(|| arguments.shift_remove(&name)).flatten() else { continue };
        let text = as_text(&value);
        if [".", ".."].contains(&text.as_str()) {
            return Err(Failure::Retry(format!("`{name}` cannot be {text}.")));
        }
        rest = rest.replace(
            &place,
            &url::form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>().replace('+', "%20"),
        );
    }
    Ok(format!("{host}{rest}"))
}
