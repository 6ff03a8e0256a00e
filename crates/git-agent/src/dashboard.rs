//! Turns settings into what the dashboard needs.

use std::path::{Path, PathBuf};

use agent_core::Events;
use agent_fleet::{Landing, Rule, same_name};
use agent_profile::{Loaded, Profile};
use agent_session::{Extensions, Session};
use agent_web::{Backend, Founded, Voice};
use futures_util::FutureExt;
use tokio_util::sync::CancellationToken;
use url::Url;

use crate::deployment::{self, Rhythm};
use crate::failure::Failure;
use crate::settings::{Settings, Work};
use crate::station::{Intent, Pace, Placement, Station};

pub struct Dashboard {
    pub settings: Settings,
    pub place: Placement,
    /// Where conversations take place.
    pub dir: PathBuf,
    /// The project's address, unless it is on this machine alone.
    pub remote: Option<String>,
    pub cancel: CancellationToken,
}

fn said<'w, T>(work: impl Future<Output = Result<T, Failure>> + 'w) -> agent_web::Work<'w, T> {
    work.map(|result| result.map_err(|why| why.message)).boxed_local()
}

impl Backend for Dashboard {
    fn agents(&self) -> Vec<(PathBuf, Vec<String>)> {
        let (usual, roles) = (self.settings.agent_dir(&self.dir, Work::Delivery).0, &self.settings.config.fleet.roles);
        let mut crew = Vec::from_iter(roles.iter().filter(|role| role.dir.is_none()).map(|role| role.name.clone()));
        if roles.is_empty() && !usual.join("IDENTITY.md").exists() {
            crew.extend(self.profile(&usual).map(|it| it.manifest.name));
        }
        let own = roles.iter().filter_map(|role| Some((role.dir.clone()?, vec![role.name.clone()])));
        own.chain([(usual, crew)]).collect()
    }

    fn profile(&self, dir: &Path) -> Result<Profile, String> {
        let mut profile =
            Loaded::read(dir, self.settings.surroundings(&self.dir)).map_err(|why| why.one_line())?.profile;
        agent_session::recall_modules(&mut profile, &self.settings.host);
        Ok(profile)
    }

    fn converse<'b>(
        &'b self,
        agent: Option<(&'b str, &'b Path)>,
        earlier: Option<&'b str>,
        events: Events,
        extend: &'b dyn Fn(&mut Extensions),
    ) -> agent_web::Work<'b, Session> {
        said(async move {
            if self.settings.clones().canonicalize().is_ok_and(|ours| self.dir.starts_with(ours)) {
                return Err(Failure::usage(
                    "a chat needs the project's files\nhint: start `git agent serve` in a clone",
                ));
            }
            let mut settings = Settings::new(&self.settings.flags)?;
            let roles = &self.settings.config.fleet.roles;
            let role = agent.and_then(|(name, _)| roles.iter().find(|role| same_name(&role.name, name)));
            settings.flags.agent = agent.map(|(_, dir)| dir.to_owned()).or(settings.flags.agent);
            settings.models.flag = settings.models.flag.or(role.and_then(|it| it.model.clone()));
            let mut prepared = settings.in_place(&self.dir, Work::Interactive, events).await?;
            role.map(|role| prepared.play(role)).transpose()?;
            extend(&mut prepared.options.extensions);
            let known = earlier.iter().flat_map(|_| prepared.options.transcripts.list());
            let header = Vec::from_iter(known).into_iter().find(|it| Some(&*it.id) == earlier && !it.delivery);
            if earlier.is_some() && header.is_none() {
                prepared.options.events.note("the earlier conversation is not on this machine, so this is a new one");
            }
            prepared.start(header.as_ref())
        })
    }

    fn land(&self, events: Events) -> agent_web::Work<'_, Landing> {
        said(async move {
            let station = Station::open(&self.settings, &self.place, Intent::Write, events, &self.cancel).await?;
            Ok(station.cycle(Pace::default()).await?.land(Rule::Approved).await?)
        })
    }

    fn found<'b>(&'b self, name: &'b str, template: &'b str, events: Events) -> agent_web::Work<'b, Founded> {
        said(async move {
            let rhythm = Rhythm { cron: None, jobs: 1, source: None, dispatch: Vec::new() };
            let made =
                deployment::found(&self.settings, [name, template], self.remote.as_deref(), rhythm, &events).await?;
            Ok(Founded { name: made.name, url: made.url, todo: made.todo })
        })
    }

    fn launch<'b>(&'b self, address: &'b str, tasks: usize, events: Events) -> agent_web::Work<'b, ()> {
        said(async move {
            let mut settings = Settings::new(&self.settings.flags)?;
            (settings.flags.agent, settings.flags.dir, settings.resumed_in) = (None, None, Some(self.dir.clone()));
            (settings.config.vessel, settings.config.fleet.roles) = (Some(address.into()), Vec::new());
            let intent = if tasks == 0 { Intent::Write } else { Intent::Work };
            let station = Station::open(&settings, &self.place, intent, events.clone(), &self.cancel).await?;
            let mut cycle = station.cycle(Pace { max_tasks: Some(tasks), ..Pace::default() }).await?;
            if tasks == 0 {
                cycle.bootstrap().await?;
            } else if cycle.run().await?.tasks.is_empty() {
                events.note("no task is ready for it");
            }
            Ok(())
        })
    }
}

/// `OPENAI_API_KEY` goes only to the server that it is for.
pub fn voice(settings: &Settings) -> Result<Voice, String> {
    let set = |name: &str| settings.config.env.get(name).map(|it| it.trim()).filter(|it| !it.is_empty());
    let [own, model, speaker] = settings.config.voice.clone();
    let usual =
        format!("{}/realtime", set("OPENAI_BASE_URL").unwrap_or("https://api.openai.com/v1").trim_end_matches('/'));
    let read = |address: &String| {
        let url = address.strip_prefix("ws").map_or(address.clone(), |rest| format!("http{rest}")).parse().ok();
        url.filter(|it: &Url| it.scheme().starts_with("http") && it.username().is_empty())
    };
    let url = read(own.as_ref().unwrap_or(&usual));
    let is_usual = url.as_ref().map(Url::origin) == read(&usual).as_ref().map(Url::origin);
    let key = set("GIT_AGENT_VOICE_KEY").or(set("OPENAI_API_KEY").filter(|_| is_usual)).map(str::to_owned);
    if own.is_none() && key.is_none() && set("OPENAI_BASE_URL").is_none() {
        return Err("voice needs a key\nhint: set OPENAI_API_KEY, or name a compatible server with voice_url".into());
    }
    Ok(Voice {
        url: url
            .ok_or("voice_url is no address\nhint: write ws(s)://HOST/PATH, and put any key in GIT_AGENT_VOICE_KEY")?,
        key,
        model: model.unwrap_or_else(|| "gpt-realtime-2.1".into()),
        speaker: speaker.unwrap_or_else(|| "marin".into()),
    })
}
