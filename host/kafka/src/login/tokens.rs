//! Keeps every client supplied with a token.
//!
//! librdkafka asks for one through the client's own queue, which for some clients is polled seldom
//! or never. So tokens are pushed instead. One thread for each login fetches them for all of the
//! process's clients with that login, and ends when there are none.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::thread;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use tracing::{debug, warn};

use super::oauth::{Issuer, Token};
use crate::ffi::{Handle, set_token, set_token_failure};

const FIRST_RETRY: Duration = Duration::from_millis(100);
const SLOWEST_RETRY: Duration = Duration::from_secs(10);
const FILE_INTERVAL: Duration = Duration::from_secs(60);
/// A sleep does not count the time for which the machine is suspended, and a token's life does.
const LONGEST_SLEEP: Duration = Duration::from_secs(10);

static SUPPLIES: Mutex<BTreeMap<Arc<Issuer>, Supply>> = Mutex::new(BTreeMap::new());

#[derive(Default)]
struct Supply {
    clients: Vec<Weak<dyn Handle>>,
    token: Option<Token>,
    /// Why the last fetch failed.
    failure: Option<String>,
}

/// Has the client get tokens for as long as it lives. It waits for none: a client connects once it
/// has its first, and tells of a failure as of any other login's.
pub fn supply(issuer: &Arc<Issuer>, client: &Arc<dyn Handle>) -> Result<()> {
    let mut supplies = supplies();
    if !supplies.contains_key(issuer) {
        let issuer = issuer.clone();
        thread::Builder::new()
            .name("tokens".into())
            .spawn(move || keep_fresh(&issuer))
            .context("cannot start a thread for tokens")?;
    }
    let supply = supplies.entry(issuer.clone()).or_default();
    supply.hand_to(&**client, issuer);
    supply.clients.push(Arc::downgrade(client));
    Ok(())
}

fn keep_fresh(issuer: &Issuer) {
    let (mut due, mut retry) = (SystemTime::now(), FIRST_RETRY);
    while is_wanted(issuer) {
        if let Ok(left) = due.duration_since(SystemTime::now()) {
            thread::sleep(left.min(LONGEST_SLEEP));
            continue;
        }
        let fetched = issuer.fetch();
        let wait = match &fetched {
            Ok(token) => {
                retry = FIRST_RETRY;
                renewal(issuer, token)
            }
            Err(_) => {
                let next = SLOWEST_RETRY.min(retry * 2);
                std::mem::replace(&mut retry, next)
            }
        };
        due = SystemTime::now() + wait;
        publish(issuer, fetched);
    }
}

/// How long until the next fetch. A session ends with its token, and librdkafka logs in again after
/// nine tenths of one.
fn renewal(issuer: &Issuer, token: &Token) -> Duration {
    let life = token.expires.duration_since(SystemTime::now());
    let wait = (life.unwrap_or_default() * 2 / 3).max(FIRST_RETRY);
    match issuer.is_file() {
        true => wait.min(FILE_INTERVAL),
        false => wait,
    }
}

/// Ends the supply if no client is left.
fn is_wanted(issuer: &Issuer) -> bool {
    let mut supplies = supplies();
    let is_wanted = supplies.get_mut(issuer).is_some_and(|supply| {
        supply.clients.retain(|client| client.strong_count() > 0);
        !supply.clients.is_empty()
    });
    if !is_wanted {
        supplies.remove(issuer);
    }
    is_wanted
}

fn publish(issuer: &Issuer, fetched: Result<Token>) {
    let mut supplies = supplies();
    let supply = (supplies.get_mut(issuer)).expect("only this thread ends the supply");
    match fetched {
        Ok(token) => {
            debug!(clients = supply.clients.len(), "token renewed");
            (supply.token, supply.failure) = (Some(token), None);
        }
        Err(error) => {
            let failure = Some(format!("{error:#}"));
            // Without a token to go on with, the clients tell of it.
            if supply.failure != failure && supply.valid_token().is_some() {
                warn!("cannot renew the token, and will keep trying: {error:#}");
            }
            supply.failure = failure;
        }
    }
    let clients = Vec::from_iter(supply.clients.iter().filter_map(Weak::upgrade));
    for client in &clients {
        supply.hand_to(&**client, issuer);
    }
    drop(supplies);
    // An owner may have let go meanwhile, and closing a client blocks.
    crate::drop_elsewhere(clients);
}

impl Supply {
    fn valid_token(&self) -> Option<&Token> {
        (self.token.as_ref()).filter(|token| token.expires > SystemTime::now())
    }

    fn hand_to(&self, client: &dyn Handle, issuer: &Issuer) {
        if let Some(token) = self.valid_token() {
            set_token(client, &token.value, token.expires, &issuer.extensions);
        } else if let Some(failure) = &self.failure {
            set_token_failure(client, failure);
        }
    }
}

fn supplies() -> MutexGuard<'static, BTreeMap<Arc<Issuer>, Supply>> {
    SUPPLIES.lock().unwrap_or_else(PoisonError::into_inner)
}
