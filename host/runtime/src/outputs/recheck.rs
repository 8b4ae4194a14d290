//! Reads the limits of the written topics again, as an operator may change them at any time.
//!
//! Limits that are out of date only matter once an output is refused, by them or by the broker. So
//! that is when they are read, and a pipeline with no refusals asks nothing.

use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use anyhow::Result;
use tokio::runtime::Handle;
use tokio::sync::Mutex;
use tracing::{Span, debug, info};
use wasmill_kafka::{Settings, TopicAdmin};

use super::Routes;
use crate::cluster::admins::{ASKERS, Admins};

/// How long an answer holds, however many outputs are refused.
const FRESH: Duration = Duration::from_secs(1);
/// Calls wait for the answer. Without one, the limits stay as they were last known.
const PATIENCE: Duration = Duration::from_secs(5);

pub struct Recheck {
    pub routes: Arc<Routes>,
    settings: Settings,
    /// Closing them blocks, so that is left to the driver's end.
    admins: Weak<Admins>,
    /// Locked while the broker is asked.
    asked: Mutex<Option<Instant>>,
}

impl Recheck {
    pub fn new(routes: Arc<Routes>, settings: Settings, admins: &Arc<Admins>) -> Arc<Self> {
        Arc::new(Self {
            routes,
            settings,
            admins: Arc::downgrade(admins),
            asked: Mutex::default(),
        })
    }

    /// Returns once the routes' limits are up to date, or the broker has failed to tell them.
    pub async fn refresh(self: Arc<Self>) {
        let mut asked = self.asked.lock().await;
        if asked.is_some_and(|at| at.elapsed() < FRESH) {
            return;
        }
        let (own, span) = (self.clone(), Span::current());
        let reading = ASKERS.spawn_blocking(move || span.in_scope(|| own.read()));
        if let Ok(Ok(Err(error))) = tokio::time::timeout(PATIENCE, reading).await {
            debug!(%error, "cannot read the topics' limits");
        }
        *asked = Some(Instant::now());
    }

    fn read(&self) -> Result<()> {
        let Some(admins) = self.admins.upgrade() else {
            return Ok(());
        };
        let admin = TopicAdmin::new(&self.settings, &admins.cluster.cluster()?)?;
        let told = Handle::current().block_on(admin.limits(&self.routes.names()));
        for (limits, topic) in self.routes.topics() {
            let now = told[topic];
            if now.are_known && now != limits.get() {
                limits.set(now);
                let (max_bytes, compacted) = (now.max_bytes, now.compacted);
                info!(topic, max_bytes, compacted, "topic limits changed");
            }
        }
        Ok(())
    }
}
