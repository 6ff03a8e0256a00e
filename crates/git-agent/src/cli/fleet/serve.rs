//! `serve` and `--voice`.

use std::net::{IpAddr, Ipv4Addr, SocketAddr, TcpListener};
use std::path::Path;
use std::time::Duration;

use agent_fleet::Spend;
use agent_secrets::Scanner;
use agent_session::Transcripts;
use agent_web::{Door, Options};
use serde_json::json;
use url::Url;

use super::Context;
use crate::cli::commands::cancel_on_signal;
use crate::cli::view::{self, Workers};
use crate::dashboard::{self, Dashboard};
use crate::failure::Failure;
use crate::settings::{Settings, UNATTENDED_TOKENS, UNATTENDED_USD, Work, existing};
use crate::station::Intent;

/// GitClaw's.
const PORT: u16 = 3333;
const INTERVAL: Duration = Duration::from_secs(10);
const TOKEN: &str = "GIT_AGENT_SERVE_TOKEN";

#[derive(Debug, Clone, Default, clap::Args)]
pub struct Serve {
    /// 0 takes any that is free [default: 3333, else any]
    #[arg(long)]
    port: Option<u16>,
    /// The address to listen on [default: 127.0.0.1]
    #[arg(long, value_name = "IP")]
    host: Option<IpAddr>,
    /// The address under which a proxy of yours serves it
    #[arg(long)]
    url: Option<Url>,
    /// How often to fetch while anyone is looking [default: 10]
    #[arg(long, value_name = "SECONDS", value_parser = super::seconds)]
    interval: Option<Duration>,
    /// Open on the conversation, and fail if voice cannot work
    #[arg(long)]
    pub voice: bool,
}

pub async fn run(
    context: Context<'_>,
    Serve { port, host, url, interval, voice: is_spoken }: Serve,
) -> Result<(), Failure> {
    let (settings, host, voice) =
        (context.settings, host.unwrap_or(Ipv4Addr::LOCALHOST.into()), dashboard::voice(context.settings));
    let token = settings.host.env.get(TOKEN).filter(|token| !token.is_empty()).cloned();
    let door = Door::new(token, host, url.clone());
    let door = door.map_err(|rule| Failure::usage(format!("{TOKEN} is no token\nhint: give it {rule}")))?;
    let listener = TcpListener::bind((host, port.unwrap_or(PORT)))
        .or_else(|why| if port.is_none() && !is_spoken { TcpListener::bind((host, 0)) } else { Err(why) });
    let taken =
        |why| Failure::usage(format!("port {}: {why}\nhint: git agent serve --port PORT", port.unwrap_or(PORT)));
    let (listener, address) = listener.and_then(|it| it.local_addr().map(|address| (it, address))).map_err(taken)?;
    if is_spoken {
        voice.as_ref().map_err(Failure::usage)?;
        settings.in_place(settings.dir(), Work::Interactive, Workers::events(settings.scanner())).await?;
    }
    let fleet = match context.open(Intent::Look).await {
        Err(why) if !is_spoken => return Err(why),
        station => station.map(|it| it.fleet).map_err(|why| why.message),
    };
    if let Some(fleet) = fleet.as_ref().ok().filter(|_| context.place.repo.is_some()) {
        fleet.survey().await?;
    }
    if !host.is_loopback() && url.is_none() {
        view::show_warning(
            "the token and all that it shows cross the network unencrypted; put a proxy with TLS before it",
        );
    }
    let root = fleet.as_ref().ok().map(|it| it.repo().root()).filter(|_| context.place.repo.is_some());
    let dir = existing(root.unwrap_or(settings.dir()))?;
    let shown = SocketAddr::new(if host.is_unspecified() { Ipv4Addr::LOCALHOST.into() } else { host }, address.port());
    let url = url.map_or(format!("http://{shown}"), |url| url.as_str().trim_end_matches('/').into());
    let url = format!("{url}/?token={}{}", door.token(), if is_spoken { "#/chat" } else { "" });
    let Context { place, cancel, .. } = context;
    cancel_on_signal(cancel.clone())?;
    let remote = fleet.as_ref().ok().and_then(|it| it.remote()).filter(|it| !Path::new(it).exists()).map(Into::into);
    let budget = Spend {
        usd: settings.flags.budget.or(settings.config.budget_usd).unwrap_or(UNATTENDED_USD),
        tokens: settings.flags.budget_tokens.or(settings.config.budget_tokens).unwrap_or(UNATTENDED_TOKENS),
    };
    let options = Options {
        transcripts: Transcripts::of(&dir, &settings.host),
        backend: Box::new(Dashboard {
            settings: Settings::new(&settings.flags)?,
            place,
            dir,
            remote,
            cancel: cancel.clone(),
        }),
        scanner: settings.scanner().and(&Scanner::from_values([door.token().into()])),
        interval: interval.unwrap_or(INTERVAL),
        templates: agent_deploy::ROLES.map(|(name, ..)| name).into(),
        fleet,
        door,
        budget,
        voice,
        cancel,
    };
    let ready = || view::print_either(settings, &json!({"url": url}), || format!("{url}\n"));
    agent_web::serve(listener, options, ready).await.map_err(Failure::fault)
}
