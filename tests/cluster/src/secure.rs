//! A broker's listeners with TLS and logins, behind which it enforces ACLs.

use std::fs;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;

use crate::tools::{cached, output};

/// Each one's password is `NAME-password`. `admin` may do anything, and the others nothing until
/// an ACL allows it.
const USERS: [&str; 7] = [
    "admin",
    "alice",
    "deployer",
    "host",
    "pipelines",
    "rival",
    "viewer",
];

pub const STORE_PASSWORD: &str = "store-password";

const MODULES: &str = "org.apache.kafka.common.security";

/// Where nobody logs in, anything is allowed, as it is at the broker's usual address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Listener {
    Tls,
    /// The user is the certificate's common name.
    MutualTls,
    /// PLAIN, both SCRAMs, and OAUTHBEARER with unsigned JWTs, whose sessions end as they expire.
    SaslTls,
    /// The same logins.
    SaslPlaintext,
    /// Its own certificate has expired.
    ExpiredTls,
}

impl Listener {
    pub const ALL: [Self; 5] = [
        Self::Tls,
        Self::MutualTls,
        Self::SaslTls,
        Self::SaslPlaintext,
        Self::ExpiredTls,
    ];

    /// Its `security.protocol`.
    pub fn protocol(self) -> &'static str {
        match self {
            Self::Tls | Self::MutualTls | Self::ExpiredTls => "SSL",
            Self::SaslTls => "SASL_SSL",
            Self::SaslPlaintext => "SASL_PLAINTEXT",
        }
    }

    fn name(self) -> String {
        format!("{self:?}").to_uppercase()
    }
}

/// Where a broker has each [`Listener`].
#[derive(Clone, Debug)]
pub struct Secured {
    addresses: Vec<SocketAddr>,
    certificates: PathBuf,
}

impl Secured {
    pub(crate) fn at(addresses: Vec<SocketAddr>) -> Result<Self> {
        let certificates = cached("certificates-1", |dir| {
            let source = "Certificates.java";
            fs::write(dir.join(source), include_str!("Certificates.java"))?;
            let keytool = "--add-exports=java.base/sun.security.tools.keytool=ALL-UNNAMED";
            let mut java = Command::new("java");
            java.args(["-XX:TieredStopAtLevel=1", keytool, source]);
            output(java.current_dir(dir)).map(drop)
        })?;
        Ok(Self {
            addresses,
            certificates,
        })
    }

    pub fn address(&self, listener: Listener) -> SocketAddr {
        self.addresses[listener as usize]
    }

    /// The path of one of the files that `Certificates.java` makes, such as `ca.crt`.
    pub fn file(&self, name: &str) -> String {
        self.certificates.join(name).display().to_string()
    }

    /// A Java client's properties for a listener. It logs in as `user`, by SCRAM or by certificate.
    pub fn client_properties(&self, listener: Listener, user: &str) -> String {
        let (address, protocol) = (self.address(listener), listener.protocol());
        let mut text = format!("bootstrap.servers={address}\nsecurity.protocol={protocol}\n");
        let store = |kind: &str, name: &str| {
            let (path, kind) = (
                self.file(&format!("{name}.p12")),
                format!("ssl.{kind}store"),
            );
            format!(
                "{kind}.type=PKCS12\n{kind}.location={path}\n{kind}.password={STORE_PASSWORD}\n"
            )
        };
        if protocol.ends_with("SSL") {
            text += &store("trust", "trust");
        }
        if listener == Listener::MutualTls {
            text += &store("key", user);
        }
        if protocol.starts_with("SASL") {
            text += &format!(
                "sasl.mechanism=SCRAM-SHA-512\nsasl.jaas.config={MODULES}.scram.ScramLoginModule required \\\n  username=\"{user}\" password=\"{user}-password\";\n"
            );
        }
        text
    }

    /// What it adds to the broker's `listeners`.
    pub(crate) fn listeners(&self) -> String {
        let entry =
            |listener: Listener| format!(",{}://{}", listener.name(), self.address(listener));
        Listener::ALL.map(entry).concat()
    }

    /// The other lines of `server.properties`.
    pub(crate) fn settings(&self) -> Vec<(String, String)> {
        let protocols = Listener::ALL.map(|one| format!(",{}:{}", one.name(), one.protocol()));
        let protocols = format!(
            "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT{}",
            protocols.concat()
        );
        let authorizer = "org.apache.kafka.metadata.authorizer.StandardAuthorizer";
        let mut settings = Vec::new();
        let mut set = |name: &str, value: &str| settings.push((name.into(), value.into()));
        set("listener.security.protocol.map", &protocols);
        set("authorizer.class.name", authorizer);
        set("super.users", "User:ANONYMOUS;User:admin");
        set("num.network.threads", "1");
        set("ssl.principal.mapping.rules", "RULE:^CN=(.*)$/$1/,DEFAULT");
        for (kind, file) in [("key", "broker.p12"), ("trust", "trust.p12")] {
            set(&format!("ssl.{kind}store.type"), "PKCS12");
            set(&format!("ssl.{kind}store.location"), &self.file(file));
            set(&format!("ssl.{kind}store.password"), STORE_PASSWORD);
        }
        let mut set = |listener: Listener, name: &str, value: &str| {
            let listener = listener.name().to_lowercase();
            set(&format!("listener.name.{listener}.{name}"), value);
        };
        set(Listener::MutualTls, "ssl.client.auth", "required");
        let expired = self.file("expired-broker.p12");
        set(Listener::ExpiredTls, "ssl.keystore.location", &expired);
        let passwords = USERS.map(|user| format!(" user_{user}=\"{user}-password\""));
        let plain = format!("plain.PlainLoginModule required{}", passwords.concat());
        let scram = "scram.ScramLoginModule required";
        let bearer =
            "oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub=broker";
        let logins = [
            ("plain", plain.as_str()),
            ("scram-sha-256", scram),
            ("scram-sha-512", scram),
            ("oauthbearer", bearer),
        ];
        let mechanisms = logins.map(|(name, _)| name.to_uppercase()).join(",");
        for listener in [Listener::SaslTls, Listener::SaslPlaintext] {
            set(listener, "sasl.enabled.mechanisms", &mechanisms);
            set(listener, "oauthbearer.connections.max.reauth.ms", "3600000");
            for (mechanism, module) in logins {
                let name = format!("{mechanism}.sasl.jaas.config");
                set(listener, &name, &format!("{MODULES}.{module};"));
            }
        }
        settings
    }

    /// For Kafka's storage tool, which is how SCRAM's users get into a new cluster.
    pub(crate) fn format_args(&self) -> Vec<String> {
        let add = |user: &str, bits: u16| {
            format!("--add-scram=SCRAM-SHA-{bits}=[name={user},password={user}-password]")
        };
        Vec::from_iter(
            USERS
                .iter()
                .flat_map(|user| [add(user, 256), add(user, 512)]),
        )
    }
}
