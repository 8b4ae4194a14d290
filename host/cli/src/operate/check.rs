//! `wasmill check`: what would fail, or is unsafe. It starts nothing, and changes nothing.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use serde_json::json;
use wasmill_fleet::{Draft, TenantName};
use wasmill_runtime::{Finding, Host, Login, Manifest, Severity};
use wasmill_sandbox::EngineConfig;

use super::{Target, operate};
use crate::logging::printable;
use crate::terminal::{self, say};
use crate::{compile, fleet};

#[derive(clap::Args)]
#[command(
    mut_arg("pipeline", |arg| arg.help("The pipeline's manifest or folder [default: wasmill.toml]")),
    after_help = "\
An error is something that `run` or `deploy` would refuse. They log the warnings, and go on.

Examples:
  wasmill check orders/wasmill.toml --strict
  wasmill check --tenant acme"
)]
pub struct Args {
    #[command(flatten)]
    target: Target,
    /// Exit with 1 on a warning too
    #[arg(long)]
    strict: bool,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

#[derive(Default)]
struct Report {
    passed: Vec<&'static str>,
    findings: Vec<Finding>,
}

pub async fn run(args: Args) -> Result<()> {
    let mut report = Report::default();
    match &args.target.tenant {
        None => report.for_run(&args.target).await,
        Some(tenant) => report.for_deploy(&args.target, tenant).await,
    };
    let Report { passed, findings } = &mut report;
    findings.sort_by_key(|finding| finding.severity);
    let count = |severity| findings.iter().filter(|f| f.severity == severity).count();
    let (errors, warnings) = (count(Severity::Error), count(Severity::Warning));
    if args.json {
        say!("{}", json!({"passed": passed, "findings": findings}));
    } else {
        passed.iter().for_each(|check| say!("{:<9}{check}", "ok"));
        findings
            .iter()
            .for_each(|finding| say!("{}", describe(finding)));
    }
    let first = findings.first().map_or("", |finding| &finding.message);
    ensure!(
        errors == 0 && (warnings == 0 || !args.strict),
        "{errors} error(s) and {warnings} warning(s); the first: {first}"
    );
    Ok(())
}

/// Checks the topics that a deployer's login can see. The hosts check all, with the pipeline's.
pub async fn before_deploy(manifest: Manifest) -> Result<()> {
    for finding in operate(manifest, |operator| operator.check(Login::Another)).await? {
        ensure!(finding.severity != Severity::Error, "{}", finding.message);
        if finding.severity == Severity::Warning {
            terminal::warn(&finding.message);
        }
    }
    Ok(())
}

impl Report {
    async fn for_run(&mut self, target: &Target) -> Option<()> {
        let (manifest, _) = self.step("manifest", target.load().await)?;
        let load = async {
            let host = Host::new(EngineConfig {
                source_lines: true,
                ..compile::in_child()?
            })?;
            let raw = Manifest {
                schemas: Default::default(),
                ..manifest.clone()
            };
            host.load(&raw).await
        };
        if let Some(handler) = self.step("component", load.await) {
            self.passed.push("grants");
            let imports_state = handler.component().grants_needed().contains(&"allow.state");
            if imports_state && !manifest.allow.state {
                let message = "the component can use state, which is not granted, so a call that does will trap: if it needs it, set `state = true` under [allow]";
                self.findings
                    .push(Finding::new(Severity::Note, "grants", message));
            }
        }
        if let Some(translator) = manifest.translator().transpose() {
            let check = async { Ok(translator?.check().await?) };
            self.step("schemas", check.await);
        }
        self.cluster(manifest, Login::Pipelines).await
    }

    async fn for_deploy(&mut self, target: &Target, tenant: &TenantName) -> Option<()> {
        let load = |path: PathBuf| Ok((Draft::load(&path)?, path));
        let (draft, path) = self.step("manifest", target.path().and_then(load))?;
        self.step("component", fleet::try_out(&draft.manifest).await);
        let fleet = fleet::Target::new(tenant.clone(), None, Some(path), target.connection.clone());
        let (mut client, _) = self.step("fleet", fleet.connect().await)?;
        self.step("grants", client.check(&draft).await);
        let message = "the hosts check that the topics exist, and their own login's permissions, when they start the pipeline";
        self.findings
            .push(Finding::new(Severity::Note, "permissions", message));
        self.cluster(client.adopt(draft.manifest), Login::Another)
            .await
    }

    async fn cluster(&mut self, manifest: Manifest, login: Login) -> Option<()> {
        let findings = operate(manifest, move |operator| operator.check(login)).await;
        let findings = self.step("connection", findings)?;
        self.findings.extend(findings);
        let is_faulted = self.findings.iter().any(|f| f.check == "permissions");
        self.passed.extend((!is_faulted).then_some("permissions"));
        Some(())
    }

    fn step<T>(&mut self, check: &'static str, result: Result<T>) -> Option<T> {
        match &result {
            Ok(_) => self.passed.push(check),
            Err(error) => {
                let finding = Finding::new(Severity::Error, check, format!("{error:#}"));
                self.findings.push(finding);
            }
        }
        result.ok()
    }
}

fn describe(finding: &Finding) -> String {
    let severity = format!("{:?}", finding.severity).to_lowercase();
    let message = printable(&finding.message).replace('\n', "\n         ");
    format!("{severity:<9}{}: {message}", finding.check)
}
