//! Copies what the host logs about a tenant to that tenant's status topic, within its quota.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, Mutex, PoisonError, RwLock, Weak};
use std::time::{Duration, Instant};

use serde_json::Value;
use tracing::field::{Field, Visit};
use tracing::span::{Attributes, Id};
use tracing::{Event, Level, Metadata, Subscriber};
use tracing_subscriber::Layer;
use tracing_subscriber::layer::Context;
use tracing_subscriber::registry::LookupSpan;

use super::link::Link;
use crate::records::{self, LogLine};

/// A layer for the process's subscriber. A line is a tenant's if it, or a span around it,
/// has the field `tenant` or `pipeline`.
#[derive(Clone, Default)]
pub struct Logs(Arc<RwLock<BTreeMap<String, Weak<Outlet>>>>);

/// Takes one tenant's lines for as long as it lives.
pub struct Outlet {
    link: Arc<Link>,
    second: Mutex<Second>,
}

struct Second {
    quota: u64,
    began: Instant,
    bytes: u64,
    dropped: u64,
}

impl Logs {
    /// Whether tenants may be shown such lines. The libraries' own tell of the operator's brokers
    /// and logins.
    pub fn takes(line: &Metadata<'_>) -> bool {
        *line.level() <= Level::INFO && line.target().starts_with("wasmill")
    }

    pub(super) fn open(&self, link: Arc<Link>, quota: u64) -> Arc<Outlet> {
        let tenant = link.tenant.to_string();
        let second = Mutex::new(Second {
            quota,
            began: Instant::now(),
            bytes: 0,
            dropped: 0,
        });
        let outlet = Arc::new(Outlet { link, second });
        let mut outlets = self.0.write().unwrap_or_else(PoisonError::into_inner);
        outlets.insert(tenant, Arc::downgrade(&outlet));
        outlet
    }

    fn outlet(&self, tenant: &str) -> Option<Arc<Outlet>> {
        let outlets = self.0.read().unwrap_or_else(PoisonError::into_inner);
        outlets.get(tenant)?.upgrade()
    }
}

impl Outlet {
    pub fn set_quota(&self, quota: u64) {
        self.second().quota = quota;
    }

    /// Begins the next second's allowance if that is due, and says what the last one left out.
    pub fn renew(&self) {
        let mut second = self.second();
        if second.began.elapsed() < Duration::from_secs(1) {
            return;
        }
        (second.began, second.bytes) = (Instant::now(), 0);
        let dropped = std::mem::take(&mut second.dropped);
        drop(second);
        if dropped > 0 {
            self.send(&self.encode(LogLine {
                level: Level::WARN.to_string(),
                message: "lines past the tenant's log quota were dropped".into(),
                fields: [("lines".into(), dropped.into())].into(),
                ..LogLine::default()
            }));
        }
    }

    fn write(&self, line: LogLine) {
        self.renew();
        let value = self.encode(line);
        let mut second = self.second();
        if second.bytes >= second.quota {
            second.dropped += 1;
            return;
        }
        second.bytes += value.len() as u64;
        drop(second);
        self.send(&value);
    }

    fn encode(&self, line: LogLine) -> Vec<u8> {
        records::encode(&LogLine {
            time: format!("{:.3}", jiff::Timestamp::now()),
            host: self.link.host.clone(),
            ..line
        })
    }

    /// Nothing waits for a log line, and one that the broker does not take is lost.
    fn send(&self, value: &[u8]) {
        let Link { tenant, host, .. } = &*self.link;
        self.link.appender.append(&tenant.logs(), host, Some(value));
    }

    fn second(&self) -> std::sync::MutexGuard<'_, Second> {
        self.second.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// `TENANT`, or `TENANT.PIPELINE`.
#[derive(Clone)]
struct Owner(String);

#[derive(Default)]
struct Fields {
    owner: Option<Owner>,
    line: LogLine,
}

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for Logs {
    fn on_new_span(&self, attributes: &Attributes<'_>, id: &Id, context: Context<'_, S>) {
        let mut fields = Fields::default();
        attributes.record(&mut fields);
        if let Some((owner, span)) = fields.owner.zip(context.span(id)) {
            span.extensions_mut().insert(owner);
        }
    }

    fn on_event(&self, event: &Event<'_>, context: Context<'_, S>) {
        if !Self::takes(event.metadata()) {
            return;
        }
        let mut fields = Fields::default();
        event.record(&mut fields);
        let of_span = || {
            let mut spans = context.event_scope(event)?;
            spans.find_map(|span| span.extensions().get::<Owner>().cloned())
        };
        let Some(Owner(owner)) = fields.owner.or_else(of_span) else {
            return;
        };
        let mut parts = owner.splitn(2, '.');
        if let Some(outlet) = parts.next().and_then(|tenant| self.outlet(tenant)) {
            outlet.write(LogLine {
                level: event.metadata().level().to_string(),
                pipeline: parts.next().map(str::to_owned),
                ..fields.line
            });
        }
    }
}

impl Fields {
    fn set(&mut self, field: &Field, value: impl Into<Value>) {
        match (field.name(), value.into()) {
            ("message", Value::String(text)) => self.line.message = text,
            ("tenant" | "pipeline", Value::String(name)) => self.owner = Some(Owner(name)),
            (name, value) => drop(self.line.fields.insert(name.into(), value)),
        }
    }
}

impl Visit for Fields {
    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        self.set(field, format!("{value:?}"));
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        self.set(field, value);
    }

    fn record_i64(&mut self, field: &Field, value: i64) {
        self.set(field, value);
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        self.set(field, value);
    }
}
