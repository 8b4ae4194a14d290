//! Keeps a tenant's pipeline within the quotas that it shares with the tenant's others.

use std::time::Duration;

use wasmill_core::Config;
use wasmill_sandbox::{Allotment, Tenant, thread_cpu};

use super::Driver;

/// No buffer is cut below this, which is the least that a manifest may ask for.
const LEAST_BUFFER: usize = 64 << 10;

pub struct Tenancy {
    tenant: Tenant,
    allotment: Allotment,
    /// As the manifest has them.
    input_budget: usize,
    output_budget: usize,
    /// The driver's CPU that the tenant has been charged for.
    charged: Duration,
}

impl Tenancy {
    pub fn new(tenant: &Tenant, config: &Config) -> Self {
        Self {
            tenant: tenant.clone(),
            // The cache of state is a second buffer.
            allotment: tenant.allot(1 + u64::from(config.stateful)),
            input_budget: config.input_budget,
            output_budget: config.output_budget,
            charged: Duration::ZERO,
        }
    }
}

impl Driver {
    pub(super) fn heed_quotas(&mut self) {
        let Some(tenancy) = &mut self.tenancy else {
            return;
        };
        let used = thread_cpu();
        let uncharged = used - std::mem::replace(&mut tenancy.charged, used);
        tenancy.tenant.charge(uncharged);

        let part = usize::try_from(tenancy.allotment.buffer_bytes()).unwrap_or(usize::MAX);
        let part = part.max(LEAST_BUFFER);
        let input = part.min(tenancy.input_budget);
        let output = input / (tenancy.input_budget / tenancy.output_budget);
        self.core.set_budgets(input, output);
        if let Some(store) = &self.state {
            store.limit_cache(part);
            tenancy.allotment.set_state_bytes(store.total_bytes());
        }
    }
}
