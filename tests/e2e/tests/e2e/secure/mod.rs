//! TLS, logins and ACLs, on one broker that has a listener for each.

mod acls;
mod commands;
mod logins;
mod refusals;
mod tenants;
mod tokens;

use std::fs;
use std::sync::{Arc, Mutex, Weak};

use wasmill_cluster::Secured;
use wasmill_e2e::{Cluster, Exit, Kafka, Listener, Pipeline, numbered};

const MODULES: &str = "org.apache.kafka.common.security";

struct Broker {
    /// By the listener at which anything is allowed.
    kafka: Kafka,
    secured: Secured,
    _cluster: Cluster,
}

/// Shared by the tests that run at the same time.
fn broker() -> Arc<Broker> {
    static RUNNING: Mutex<Weak<Broker>> = Mutex::new(Weak::new());
    let mut running = RUNNING.lock().unwrap();
    running.upgrade().unwrap_or_else(|| {
        let (options, secured) = Cluster::options().secured().unwrap();
        let cluster = options.start().unwrap();
        let kafka = Kafka::at(&cluster.bootstrap());
        // Or the first question about a group would wait for the broker to make its topic.
        kafka.committed("any", "any", 0);
        let broker = Arc::new(Broker {
            kafka,
            secured,
            _cluster: cluster,
        });
        *running = Arc::downgrade(&broker);
        broker
    })
}

impl Broker {
    /// One that connects as a file says, and has no other `[kafka]` settings.
    fn pipeline(&self, listener: Listener, user: &str) -> Pipeline {
        let mut pipeline = Pipeline::on(&self.kafka, 1, &[]);
        use_file(&mut pipeline, &self.properties(listener, user));
        pipeline
    }

    fn properties(&self, listener: Listener, user: &str) -> String {
        self.secured.client_properties(listener, user)
    }

    /// The lines that reach a listener, with no trust and no login, followed by `rest`. There,
    /// `CERTS/` stands for the folder of the certificates.
    fn lines(&self, listener: Listener, rest: &str) -> String {
        let (address, protocol) = (self.secured.address(listener), listener.protocol());
        let rest = rest.replace("CERTS/", &self.secured.file(""));
        format!("bootstrap.servers={address}\nsecurity.protocol={protocol}\n{rest}\n")
    }

    /// Lets `alice` run the pipeline at least once.
    fn allow_alice(&self, pipeline: &Pipeline) {
        let own = format!("{}*", pipeline.name);
        for operation in ["Read", "Write", "Create"] {
            self.kafka.allow("alice", "topic", &own, operation);
        }
        self.kafka.allow("alice", "group", &own, "Read");
    }
}

fn use_file(pipeline: &mut Pipeline, text: &str) {
    fs::write(pipeline.dir().join("client.properties"), text).unwrap();
    pipeline.unset("kafka.bootstrap.servers");
    pipeline.set("kafka.properties-file", "client.properties");
}

/// Sends one more record, and runs the pipeline until it has come out.
#[track_caller]
fn assert_runs(pipeline: &Pipeline) -> Exit {
    let sent = pipeline.input.written();
    pipeline
        .input
        .send(numbered(sent as u64..sent as u64 + 1, 1));
    let exit = pipeline.run_to_end();
    assert_eq!(pipeline.output.written(), sent + 1);
    assert_discreet(&exit.stderr);
    exit
}

/// Requires one error, which has each of these texts.
#[track_caller]
fn assert_refused(exit: Exit, texts: &[&str]) {
    let is_error = |line: &&str| line.starts_with("error:") || line.contains(r#""level":"ERROR""#);
    // The handler's own verdict on a record.
    let lines = (exit.stderr.lines()).filter(|line| !line.contains(r#""cause":"reject""#));
    assert_eq!(lines.filter(is_error).count(), 1);
    assert_discreet(&exit.stderr);
    assert_discreet(&exit.stdout);
    exit.assert_error(texts);
}

/// Every password here ends in the first of these, and every token starts with the second.
#[track_caller]
fn assert_discreet(text: &str) {
    for secret in ["-password", "eyJhbGci", "PRIVATE KEY"] {
        assert!(!text.contains(secret), "{secret:?} is in:\n{text}");
    }
}
