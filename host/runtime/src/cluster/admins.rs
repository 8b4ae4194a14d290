//! The clients that answer a pipeline's questions about the cluster.
//!
//! Each has threads and connections that cost something even while idle. So the routine questions
//! of all pipelines with one login go to one client, and the client that reads a pipeline's own
//! commits is open only around rebalances.

use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError, Weak};

use anyhow::Result;
use tokio::runtime::{Builder, Runtime};
use wasmill_kafka::{Admin, Settings};

/// Only its blocking pool is used. The executor's is no place for questions, as handlers can fill
/// it with name look-ups.
pub static ASKERS: LazyLock<Runtime> = LazyLock::new(|| {
    let built = Builder::new_current_thread().thread_name("ask").build();
    built.expect("a runtime with no drivers needs nothing of the system")
});

/// The tenant's name, if there is one, and its client properties.
type Login = (Option<String>, Settings);

/// A host's clients for routine questions, each open for as long as a pipeline uses it.
#[derive(Default)]
pub struct SharedAdmins(Mutex<Vec<(Login, Weak<Admin>)>>);

pub struct Admins {
    /// It may belong to another pipeline's group, so it must not be asked for commits.
    pub cluster: Arc<Admin>,
    own: Mutex<Own>,
    settings: Settings,
    group: String,
}

struct Own {
    client: Weak<Admin>,
    /// Keeps it open for the next question.
    kept: Option<Arc<Admin>>,
}

impl SharedAdmins {
    /// `own` is a client for `group`, and becomes the shared one if it is the first of its login.
    pub fn join(&self, (tenant, settings): Login, group: &str, own: Arc<Admin>) -> Admins {
        let mut shared = lock(&self.0);
        shared.retain(|(_, admin)| admin.strong_count() > 0);
        let is_alike = |(name, other): &Login| *name == tenant && other.is_alike(&settings);
        let mut alike = shared.iter().filter(|(login, _)| is_alike(login));
        let found = alike.find_map(|(_, admin)| admin.upgrade());
        if found.is_none() {
            shared.push(((tenant, settings.clone()), Arc::downgrade(&own)));
        }
        Admins {
            cluster: found.unwrap_or_else(|| own.clone()),
            own: Mutex::new(Own {
                client: Arc::downgrade(&own),
                kept: Some(own),
            }),
            settings,
            group: group.to_owned(),
        }
    }
}

impl Admins {
    /// The client for the pipeline's own group.
    pub fn group(&self) -> Result<Arc<Admin>> {
        let mut own = lock(&self.own);
        let open = || Admin::new(&self.settings, &self.group).map(Arc::new);
        let client = own.client.upgrade().map_or_else(open, Ok)?;
        (own.client, own.kept) = (Arc::downgrade(&client), Some(client.clone()));
        Ok(client)
    }

    /// Closes that client, unless it is in use. Blocks.
    pub fn rest(&self) {
        let kept = lock(&self.own).kept.take();
        drop(kept);
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
