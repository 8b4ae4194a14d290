//! The unit in which HTTP is granted.

use std::fmt;
use std::str::FromStr;

use http::Uri;
use serde::Deserialize;

/// A scheme, host and port, such as `https://api.example.com`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "String")]
pub struct Origin {
    https: bool,
    host: String,
    port: u16,
}

impl Origin {
    /// The error completes a sentence about the URL.
    pub(super) fn of(uri: &Uri) -> Result<Self, &'static str> {
        let (https, default_port) = match uri.scheme_str() {
            Some("https") => (true, 443),
            Some("http") => (false, 80),
            _ => return Err("does not start with http:// or https://"),
        };
        let authority = uri.authority().ok_or("has no host")?;
        let host = authority.host();
        if host.is_empty() || host.contains('*') {
            return Err("does not name one host");
        }
        if authority.as_str().contains('@') {
            return Err("holds a user name");
        }
        let port = match &authority.as_str()[host.len()..] {
            "" => default_port,
            // Not the authority's own port, which passes over what lies between it and the host.
            rest => (rest.strip_prefix(':').and_then(|port| port.parse().ok()))
                .ok_or("has a bad port")?,
        };
        let host = host.to_ascii_lowercase();
        Ok(Self { https, host, port })
    }

    pub(super) fn is_https(&self) -> bool {
        self.https
    }
}

impl FromStr for Origin {
    type Err = String;

    /// The error does not repeat the text, which may hold a password.
    fn from_str(text: &str) -> Result<Self, String> {
        let parse = || {
            let uri: Uri = text.parse().map_err(|_| "is not a URL")?;
            let origin = Self::of(&uri)?;
            if uri.path() != "/" || uri.query().is_some() {
                return Err("has a path or query");
            }
            Ok(origin)
        };
        parse().map_err(|problem| {
            format!("this origin {problem}; write it as https://host or https://host:port")
        })
    }
}

impl TryFrom<String> for Origin {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { https, host, port } = self;
        match (https, port) {
            (true, 443) => write!(f, "https://{host}"),
            (true, _) => write!(f, "https://{host}:{port}"),
            (false, 80) => write!(f, "http://{host}"),
            (false, _) => write!(f, "http://{host}:{port}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn case_and_default_ports_do_not_make_another_origin() {
        let origin = |text: &str| text.parse::<Origin>().unwrap();
        assert_eq!(origin("https://API.test:443/"), origin("https://api.test"));
        assert_ne!(origin("http://api.test:443"), origin("https://api.test"));
        assert_eq!(origin("http://[::1]:81").to_string(), "http://[::1]:81");
    }

    #[test]
    fn anything_but_an_origin_is_refused_with_its_cause() {
        for (text, cause) in [
            ("api.test", "http://"),
            ("ftp://api.test", "http://"),
            ("https://api.test/v1", "path"),
            ("https://*.api.test", "one host"),
            ("https://me:pw@api.test", "user name"),
            ("https://api.test:99999", "port"),
            ("https://api.test[::1]:8", "port"),
            ("https://[::1]x:8", "port"),
            ("", "not a URL"),
        ] {
            let error = text.parse::<Origin>().unwrap_err();
            assert!(error.contains(cause), "{text}: {error}");
        }
    }
}
