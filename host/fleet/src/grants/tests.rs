use super::*;

impl Grants {
    pub fn sample() -> Self {
        Self {
            read: vec!["acme.*".into(), "shared".into()],
            write: vec!["acme.*".into()],
            http: ["https://api.test".into()].into(),
            secrets: ["token".into()].into(),
            dirs: true,
            state: false,
            pipelines: 2,
            memory: 64 << 20,
            buffer: 8 << 20,
            disk: 1 << 30,
            drain_ms: 5000,
        }
    }
}

/// `lines` are dotted keys, over a manifest that reads `shared`.
fn admit(lines: &str) -> Result<Manifest> {
    let topics = match lines.contains("input.topics") {
        true => "",
        false => "input.topics = ['shared']",
    };
    let stored = format!("{topics}\n{lines}");
    let admitted = Grants::sample().admit(&"acme".parse().unwrap(), "orders", &stored)?;
    Ok(admitted.manifest)
}

#[test]
fn names_are_put_in_the_tenants_namespace() {
    let manifest = admit("").unwrap();
    assert_eq!(manifest.group(), "acme.orders");
    assert_eq!(manifest.dead_letter_topic(), "acme.orders.dead-letters");
    let manifest = admit("input.group = 'beta.orders'").unwrap();
    assert_eq!(manifest.group(), "acme.beta.orders");
}

#[test]
fn a_default_is_lowered_to_its_quota() {
    let manifest = admit("").unwrap();
    assert_eq!(manifest.limits.memory, ByteSize::mib(64));
    assert_eq!(manifest.processing.buffer, ByteSize::mib(8));
    assert_eq!(manifest.processing.drain, Duration::from_secs(5));
}

#[test]
fn all_that_is_granted_is_admitted() {
    let manifest = admit(
        "secrets = ['token']
         input.topics = ['shared', '^acme\\.in-']
         input.start = 2027-01-01T00:00:00Z
         output.topics = ['acme.out']
         config.template = '$${NAME}'
         allow.http = ['https://API.test:443']
         allow.dirs = { '/data' = './lookup' }
         kafka.linger.ms = 20",
    );
    assert_eq!(manifest.unwrap().config.0["template"], "${NAME}");
}

#[test]
fn state_stays_in_the_tenants_topics_and_quotas() {
    let grants = Grants {
        state: true,
        ..Grants::sample()
    };
    let admit = |line: &str| {
        let stored = format!("input.topics = ['shared']\nallow.state = true\n{line}");
        let admitted = grants.admit(&"acme".parse().unwrap(), "orders", &stored);
        admitted.map(|admitted| admitted.manifest)
    };
    let manifest = admit("").unwrap();
    assert_eq!(manifest.changelog_prefix().unwrap(), "acme.orders.state");
    assert_eq!(manifest.state.cache, ByteSize::mib(8));
    assert_eq!(manifest.limits.state_total, ByteSize::gib(1));
    assert!(admit("state.changelog-prefix = 'acme.log'").is_ok());
    for (line, cause) in [
        ("state.changelog-prefix = 'beta.log'", "may write only"),
        ("state.cache = '9MiB'", "[state] cache is"),
    ] {
        assert!(format!("{:#}", admit(line).unwrap_err()).contains(cause));
    }
}

#[test]
fn each_step_beyond_the_grants_is_refused_with_its_cause() {
    for (lines, cause) in [
        ("input.topics = ['beta.in']", "may read only acme.*, shared"),
        ("input.topics = ['^.*']", "could match topics"),
        ("input.topics = ['wasmill.acme.status']", "reserved"),
        ("input.group = ''", "group is empty"),
        ("output.topics = ['beta.out']", "may write only acme.*"),
        ("output.dead-letters = 'beta.x'", "`beta.x` is not granted"),
        ("allow.http = ['http://api.test']", "origin `http://api"),
        ("allow.http-ca = 'ca.pem'", "[allow] http-ca"),
        ("allow.dirs = { a = '/etc' }", "directory \"/etc\""),
        ("allow.dirs = { a = 'b/../..' }", "is not granted"),
        ("secrets = ['other']", "secret `other` is not granted"),
        ("secrets.token.env = 'HOME'", "only names its secrets"),
        ("secrets.token.file = 'key'", "only names its secrets"),
        ("config.home = '${HOME}'", "the variable HOME"),
        ("name = 'beta.orders'", "`name`"),
        ("component = 'other.wasm'", "`component`"),
        ("kafka.bootstrap.servers = 'x'", "`bootstrap.servers`"),
        ("kafka.plugin.library.paths = 'x'", "`plugin.library.paths`"),
        ("kafka.ssl.key.location = 'x'", "`ssl.key.location`"),
        ("kafka.properties-file = 'x'", "`properties-file`"),
        ("kafka.sasl.jaas.config = 'x'", "`sasl.jaas.config`"),
        ("kafka.basic.auth.user.info = 'x'", "`basic.auth.user.info`"),
        ("kafka.sasl.kerberos.kinit.cmd = 'x'", "kinit.cmd`"),
        ("kafka.group.instance.id = 'x'", "`group.instance.id`"),
        ("kafka.fetch.max.bytes = 1", "`fetch.max.bytes`"),
        ("kafka.heartbeat.interval.ms = 1", "from 100"),
        ("limits.memory = '65MiB'", "[limits] memory is"),
        ("limits.output = '9MiB'", "[limits] output is"),
        ("processing.buffer = '9MiB'", "[processing] buffer is"),
        ("processing.drain = '6s'", "[processing] drain is"),
        ("limits.state-total = '2GiB'", "[limits] state-total is"),
        ("allow.state = true", "[allow] state is not granted"),
        ("state.dir = '/'", "unknown field `dir`"),
        ("retry.atempts = 1", "unknown field `atempts`"),
    ] {
        let error = format!("{:#}", admit(lines).unwrap_err());
        assert!(error.contains(cause), "{lines}: {error}");
    }
}
