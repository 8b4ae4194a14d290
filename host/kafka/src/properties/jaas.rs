//! Reads `sasl.jaas.config`. No error quotes any of it, as a stray quote makes a name of a password.

use anyhow::{Context, Result, bail, ensure};
use regex::{Captures, Regex};

use super::{CLIENT_ID, CLIENT_SECRET, java};

const FORM: &str = r#"it must be one login module, as in `...PlainLoginModule required username="NAME" password="PASSWORD";`"#;

/// The login, as librdkafka's properties.
pub fn read(config: &str) -> Result<Vec<(&'static str, String)>> {
    let (module, options) = split(config).context(FORM)?;
    let names: &[(&str, &str)] = match module.rsplit('.').next() {
        Some("PlainLoginModule" | "ScramLoginModule") => {
            &[("username", "sasl.username"), ("password", "sasl.password")]
        }
        Some("OAuthBearerLoginModule") => &[
            ("clientId", CLIENT_ID),
            ("clientSecret", CLIENT_SECRET),
            ("scope", "sasl.oauthbearer.scope"),
        ],
        _ => bail!("its login module is none of those for PLAIN, SCRAM and OAUTHBEARER"),
    };
    let (mut properties, mut extensions) = (Vec::new(), Vec::new());
    for (option, value) in options {
        if let Some((_, name)) = names.iter().find(|(known, _)| *known == option) {
            properties.push((*name, value));
        } else if let Some(key) = option.strip_prefix("extension_") {
            extensions.push(format!("{key}={value}"));
        } else {
            let known = Vec::from_iter(names.iter().map(|(known, _)| *known));
            ensure!(
                java::is_idle(option),
                "it has an option other than {}",
                known.join(", ")
            );
        }
    }
    if !extensions.is_empty() {
        properties.push(("sasl.oauthbearer.extensions", extensions.join(",")));
    }
    Ok(properties)
}

/// The module's class, and its options.
fn split(config: &str) -> Option<(&str, Vec<(&str, String)>)> {
    let regex = |pattern| Regex::new(pattern).expect("the pattern is valid");
    let head =
        regex(r"^\s*(\S+)\s+(?i:required|requisite|sufficient|optional)").captures(config)?;
    let option = regex(r#"^\s*([^\s=]+)\s*=\s*("(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|[^\s;"']+)"#);
    let escape = regex(r"\\([0-3][0-7]{2}|[0-7]{1,2}|.)");
    let (mut rest, mut options) = (&config[head[0].len()..], Vec::new());
    while let Some(found) = option.captures(rest) {
        let (whole, [name, value]) = found.extract();
        let value = match value.starts_with(['"', '\'']) {
            true => escape.replace_all(&value[1..value.len() - 1], unescape),
            false => value.into(),
        };
        options.push((name, value.into_owned()));
        rest = &rest[whole.len()..];
    }
    let module = head.get(1)?.as_str();
    matches!(rest.trim(), "" | ";").then_some((module, options))
}

/// As Java's `StreamTokenizer` does, which is what Kafka reads this with.
fn unescape(escape: &Captures) -> String {
    match &escape[1] {
        "a" => "\x07".into(),
        "b" => "\x08".into(),
        "f" => "\x0c".into(),
        "n" => "\n".into(),
        "r" => "\r".into(),
        "t" => "\t".into(),
        "v" => "\x0b".into(),
        other => u8::from_str_radix(other, 8).map_or(other.into(), |code| char::from(code).into()),
    }
}
