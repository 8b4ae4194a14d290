//! Serves one tenant on one host: follows its control topic, keeps a supervisor for each of its
//! pipelines, and reports.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;
use tokio::task::{JoinSet, spawn_blocking};
use tokio::time::{Instant, MissedTickBehavior, interval, sleep, sleep_until, timeout};
use tracing::{Instrument, error, info, info_span, warn};
use wasmill_core::Offset;
use wasmill_kafka::{Appended, Feed, Item, Settings};
use wasmill_runtime::{Host, remove_cached_state};

use super::link::Link;
use super::logs::{Logs, Outlet};
use super::overview::{Post, Service as Shown};
use super::supervisor::{Aim, Supervisor, Wish};
use super::sweep::Sweeper;
use super::view::Beacon;
use super::workshop::Workshop;
use crate::config::Terms;
use crate::records::{self, Failure, HEARTBEAT, Phase, Report, Standing};
use crate::{Catalog, Entry, TenantName};

/// The least time between two reports, however much changes.
const REPORT_GAP: Duration = Duration::from_millis(50);
/// How long the last report may take. Without it, deployers wait until the host's silence is long.
const FAREWELL: Duration = Duration::from_secs(1);
/// The most refused records and troubles that are logged in a heartbeat.
const WARNINGS: usize = 10;
/// The most pipelines past the quota that a report names.
const SURPLUS: usize = 20;

pub struct Service {
    post: Arc<Post>,
    terms: Arc<Terms>,
    workshop: Arc<Workshop>,
    outlet: Arc<Outlet>,
    catalog: Catalog,
    /// How far the supervisors have been told of the catalog, once it has been read to its end.
    read_to: Option<Offset>,
    /// Records have been read since the last end, so the catalog may be in a passing state.
    behind: bool,
    wishes: BTreeMap<String, watch::Sender<Wish>>,
    /// Each returns its pipeline's name.
    supervisors: JoinSet<String>,
    /// Those whose supervisors are ending. A successor waits for that.
    retiring: BTreeSet<String>,
    surplus: BTreeMap<String, u64>,
    sweeper: Sweeper,
    /// A pipeline may have been deleted since the disk was last cleared, or while the host was down.
    owes_clearing: bool,
    warnings: BTreeSet<String>,
}

/// What a service is started with.
pub struct Charter {
    pub tenant: TenantName,
    pub host_name: String,
    pub settings: Settings,
    pub host: Host,
    pub logs: Logs,
    pub post: Arc<Post>,
}

/// Ends, with all of the tenant's pipelines, once the terms do.
pub async fn serve(charter: Charter, mut terms: watch::Receiver<Arc<Terms>>) {
    let (link, feed) = tokio::select! {
        opened = open(&charter) => opened,
        () = async { while terms.changed().await.is_ok() {} } => return,
    };
    let first = terms.borrow_and_update().clone();
    let tenant = charter.post.tenant.clone();
    tenant.set_quota(first.quota());
    let service = Service {
        outlet: charter.logs.open(link.clone(), first.quotas.log.0),
        workshop: Arc::new(Workshop::new(link, charter.host, tenant)),
        post: charter.post,
        terms: first,
        catalog: Catalog::default(),
        read_to: None,
        behind: true,
        wishes: BTreeMap::new(),
        supervisors: JoinSet::new(),
        retiring: BTreeSet::new(),
        surplus: BTreeMap::new(),
        sweeper: Sweeper::default(),
        owes_clearing: true,
        warnings: BTreeSet::new(),
    };
    service.run(feed, terms).await;
}

async fn open(charter: &Charter) -> (Arc<Link>, Feed) {
    let Charter {
        tenant, settings, ..
    } = charter;
    loop {
        let link = Link::open(tenant, &charter.host_name, settings).await;
        let follow = |link| Ok((link, Feed::open(settings, tenant.control(), 0)?));
        match link.map(Arc::new).and_then(follow) {
            Ok(opened) => return opened,
            Err(error) => {
                let reason = format!("{error:#}");
                if charter.post.set(Shown::Unreachable(reason.clone())) {
                    error!(reason, "cannot serve the tenant yet");
                }
            }
        }
        sleep(HEARTBEAT / 3).await;
    }
}

impl Service {
    async fn run(mut self, mut feed: Feed, mut terms: watch::Receiver<Arc<Terms>>) {
        let mut heartbeat = interval(HEARTBEAT);
        heartbeat.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let (post, mut reported, mut owes_report) = (self.post.clone(), Instant::now(), false);
        loop {
            tokio::select! {
                changed = terms.changed() => match changed {
                    Ok(()) => self.change_terms(terms.borrow_and_update().clone()),
                    Err(_) => break,
                },
                item = feed.next() => self.take(item),
                Some(Ok(name)) = self.supervisors.join_next() => {
                    self.retiring.remove(&name);
                    self.owes_clearing = true;
                    self.reconcile();
                }
                () = post.board.changed.notified() => owes_report = true,
                _ = heartbeat.tick() => {
                    self.tidy();
                    owes_report = true;
                }
                () = sleep_until(reported + REPORT_GAP), if owes_report => {
                    self.report(false);
                    (reported, owes_report) = (Instant::now(), false);
                }
            }
        }
        self.wishes.clear();
        while self.supervisors.join_next().await.is_some() {}
        if let Some(farewell) = self.report(true) {
            _ = timeout(FAREWELL, farewell.offset()).await;
        }
        info!("tenant no longer served");
    }

    fn take(&mut self, item: Item) {
        match item {
            Item::Record(record) => {
                self.behind = true;
                if let Err(error) = self.catalog.apply(&record) {
                    self.warn(records::brief(format!("{error:#}")));
                }
            }
            Item::End => {
                if self.post.set(Shown::Serving) {
                    info!("tenant served");
                }
                self.behind = false;
                self.reconcile();
            }
            Item::Rewound => {
                self.warn("the control topic was cut back or replaced, and is read again".into());
                (self.catalog, self.behind) = (Catalog::default(), true);
            }
            Item::Trouble(text) => {
                let reason = format!("cannot read the control topic: {text}");
                if self.read_to.is_none() {
                    self.post.set(Shown::Unreachable(reason.clone()));
                }
                self.warn(reason);
            }
        }
    }

    fn warn(&mut self, text: String) {
        if self.warnings.len() < WARNINGS && !self.warnings.contains(&text) {
            warn!("{text}");
            self.warnings.insert(text);
        }
    }

    /// Applies at once, even while the control topic is out of reach.
    fn change_terms(&mut self, terms: Arc<Terms>) {
        self.workshop.tenant.set_quota(terms.quota());
        self.outlet.set_quota(terms.quotas.log.0);
        for wish in self.wishes.values() {
            wish.send_modify(|wish| wish.aim.terms = terms.clone());
        }
        self.terms = terms;
        self.reconcile();
    }

    /// Tells each supervisor what the catalog wishes of it.
    fn reconcile(&mut self) {
        if self.behind {
            return;
        }
        let pipelines = self.catalog.pipelines();
        let mut wanted: Vec<_> = (pipelines.iter())
            .filter_map(|(name, timeline)| Some((name, timeline, timeline.current()?)))
            .collect();
        // What runs keeps its place within the quota, and the rest take theirs by age.
        wanted
            .sort_by_key(|(name, t, _)| (!self.wishes.contains_key(*name), t.versions[0].time_ms));
        let surplus = wanted.split_off(wanted.len().min(self.terms.grants.pipelines));
        self.surplus = (surplus.into_iter().take(SURPLUS))
            .map(|(name, _, entry)| (name.clone(), entry.version.number))
            .collect();

        let mut unwanted = std::mem::take(&mut self.wishes);
        let mut digests = BTreeSet::new();
        for (name, timeline, current) in wanted {
            // The one before stays compiled too, for a quick rollback.
            let releases = timeline.good().take(2).filter_map(Entry::release);
            digests.extend(releases.map(|release| release.component.digest.as_str()));
            let wish = Wish {
                aim: Aim {
                    version: current.version.clone(),
                    terms: self.terms.clone(),
                },
                paused: timeline.paused,
                committed: timeline.committed.clone(),
                worked: timeline.last_worked().map(|entry| entry.version.number),
            };
            let sender = match unwanted.remove(name) {
                Some(sender) => {
                    sender.send_if_modified(|old| std::mem::replace(old, wish) != *old);
                    sender
                }
                None if self.retiring.contains(name) => continue,
                None => self.supervise(name, wish),
            };
            self.wishes.insert(name.clone(), sender);
        }
        self.retiring.extend(unwanted.into_keys());
        self.workshop.keep_only(&digests);
        self.read_to = Some(self.catalog.read_to());
        self.post.board.changed.notify_one();
    }

    fn supervise(&mut self, name: &str, wish: Wish) -> watch::Sender<Wish> {
        let (sender, wishes) = watch::channel(wish);
        let beacon = Beacon::new(&self.post.board, name);
        let supervisor = Supervisor::new(self.workshop.clone(), beacon);
        let pipeline = self.workshop.link.tenant.qualify(name);
        let span = info_span!(parent: None, "pipeline", pipeline);
        let name = name.to_owned();
        self.supervisors.spawn(async move {
            supervisor.run(wishes).instrument(span).await;
            name
        });
        sender
    }

    fn tidy(&mut self) {
        self.warnings.clear();
        self.outlet.renew();
        if !self.behind {
            (self.sweeper).sweep(&self.catalog, self.terms.upkeep, &self.workshop.link);
            if std::mem::take(&mut self.owes_clearing) {
                self.clear_disk();
            }
        }
    }

    /// Removes the cached state of the tenant's pipelines that no longer run.
    fn clear_disk(&self) {
        let prefix = self.workshop.link.tenant.qualify("");
        let running: BTreeSet<_> = self.wishes.keys().cloned().collect();
        spawn_blocking(move || {
            remove_cached_state(|name| {
                let own = name.strip_prefix(prefix.as_str());
                own.is_some_and(|own| !running.contains(own))
            });
        });
    }

    /// A host says nothing until it knows what it is to run.
    fn report(&self, leaving: bool) -> Option<Appended> {
        let link = &self.workshop.link;
        let refusal = |(name, &version): (&String, &u64)| {
            let reason = self.terms.grants.too_many_pipelines();
            let standing = Standing {
                state: Phase::Failed,
                failure: Some(Failure { version, reason }),
                ..Standing::default()
            };
            (name.clone(), standing)
        };
        let views = self.post.board.views();
        let standings = (views.iter()).map(|(name, view)| (name.clone(), view.standing.clone()));
        let report = Report {
            host: link.host.clone(),
            pool: self.terms.pool.clone(),
            read_to: self.read_to?,
            leaving,
            grants: self.terms.grants.clone(),
            pipelines: standings.chain(self.surplus.iter().map(refusal)).collect(),
        };
        drop(views);
        let value = records::encode(&report);
        Some((link.appender).append(&link.tenant.reports(), &link.host, Some(&value)))
    }
}
