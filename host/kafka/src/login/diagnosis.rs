//! Says why a connection is refused. librdkafka tells the causes apart only in its texts.

use openssl::asn1::Asn1Time;

use super::stores::own_certificate;
use crate::Settings;
use crate::ffi::certificate_fault;

#[derive(Clone, Copy)]
enum Cause {
    NoToken,
    NoSaslThere,
    Mechanism,
    Credentials,
    BrokersCertificate,
    OwnCertificate,
    NoTlsThere,
    TlsThere,
    SaslThere,
}

/// The first that is found decides.
const SIGNS: [(&str, Cause); 13] = [
    ("acquire SASL OAUTHBEARER token", Cause::NoToken),
    ("not valid in current SASL state", Cause::NoSaslThere),
    ("mechanism handshake failed", Cause::Mechanism),
    ("SASL authentication error", Cause::Credentials),
    ("SASL authentication failure", Cause::Credentials),
    ("certificate verify failed", Cause::BrokersCertificate),
    ("alert bad certificate", Cause::OwnCertificate),
    ("alert certificate", Cause::OwnCertificate),
    ("alert unknown ca", Cause::OwnCertificate),
    ("client SSL authentication might", Cause::OwnCertificate),
    ("connecting to a PLAINTEXT broker", Cause::NoTlsThere),
    ("wrong version number", Cause::NoTlsThere),
    // The start of a TLS alert, read as a length.
    ("Invalid response size 3525", Cause::TlsThere),
];

/// A broker answers some wrong protocols by hanging up, and only the moment tells which.
fn cause(trouble: &str, settings: &Settings) -> Option<Cause> {
    let hung_up_in = |state| trouble.contains("Disconnected") && trouble.contains(state);
    match SIGNS.iter().find(|(sign, _)| trouble.contains(sign)) {
        // The connection ended in the midst of a login.
        Some((_, Cause::Credentials | Cause::Mechanism)) if trouble.contains("Local: ") => None,
        Some((_, cause)) => Some(*cause),
        None if !uses(settings, "ssl") && hung_up_in("state APIVERSION_QUERY") => {
            Some(Cause::TlsThere)
        }
        None if !uses(settings, "sasl") && hung_up_in("state UP") => Some(Cause::SaslThere),
        None => None,
    }
}

fn uses(settings: &Settings, layer: &str) -> bool {
    (settings.get("security.protocol")).is_some_and(|protocol| protocol.contains(layer))
}

/// Whether the trouble of a client that has never been answered is one that waiting does not mend.
pub fn is_refusal(trouble: &str, settings: &Settings) -> bool {
    cause(trouble, settings).is_some()
}

/// The cause of such a trouble, and what to do. It may connect once more, and so blocks.
pub fn diagnose(trouble: &str, settings: &Settings) -> Option<String> {
    let uses_tls = uses(settings, "ssl");
    let protocol = |fact: &str, advice: &str| {
        format!(
            "that port {fact}: set \"security.protocol\" to {advice}, or check that \"bootstrap.servers\" names a broker that is up"
        )
    };
    let advice: String = match cause(trouble, settings)? {
        Cause::NoToken => {
            let (_, reason) = trouble.split_once("token: ")?;
            return Some(format!("there is no token to log in with: {reason}"));
        }
        Cause::BrokersCertificate => return Some(brokers_certificate(settings)),
        Cause::Mechanism => "the broker does not offer this \"sasl.mechanism\"".into(),
        Cause::Credentials if settings.get("sasl.mechanism") == Some("OAUTHBEARER") => {
            "the broker refuses the token: check its issuer, audience and scope".into()
        }
        Cause::Credentials => "the broker refuses the user's name or password".into(),
        Cause::OwnCertificate => own(settings),
        Cause::NoSaslThere if uses_tls => protocol("takes no SASL login", "SSL"),
        Cause::NoSaslThere => protocol("takes no SASL login", "PLAINTEXT"),
        Cause::NoTlsThere => protocol("does not seem to speak TLS", "PLAINTEXT or SASL_PLAINTEXT"),
        Cause::TlsThere => protocol("seems to speak TLS", "SSL or SASL_SSL"),
        Cause::SaslThere if uses_tls => protocol("seems to want a SASL login", "SASL_SSL"),
        Cause::SaslThere => protocol("seems to want a SASL login", "SASL_PLAINTEXT"),
    };
    Some(format!("{advice} ({trouble})"))
}

fn brokers_certificate(settings: &Settings) -> String {
    let fault = certificate_fault(settings.plain().native());
    let fault = fault.unwrap_or("it cannot be verified");
    let (verdict, advice) = if fault.contains("expired") || fault.contains("not yet valid") {
        (
            "is out of date",
            "have it renewed, or set this machine's clock",
        )
    } else if fault.contains("mismatch") {
        ("is for another host", "connect by a name that it holds")
    } else {
        let advice = "name its authority's certificate in \"ssl.ca.location\"";
        ("is not trusted", advice)
    };
    format!("the broker's certificate {verdict} ({fault}): {advice}")
}

fn own(settings: &Settings) -> String {
    let Some(certificate) = own_certificate(settings.native()) else {
        return "the broker wants a client certificate: set \"ssl.certificate.location\" and \"ssl.key.location\"".into();
    };
    let end = certificate.not_after();
    match Asn1Time::days_from_now(0).is_ok_and(|now| end < now) {
        true => format!("the client's certificate expired on {end}: renew it"),
        false => "the broker does not trust the client's certificate".into(),
    }
}
