//! Who may see record contents and change things: the token's holder or, if there is no token, a
//! program on this machine.

use std::env::{self, VarError};
use std::net::{IpAddr, SocketAddr};

use anyhow::{Result, bail, ensure};
use axum::extract::FromRequestParts;
use axum::http::header::{AUTHORIZATION, HOST, ORIGIN};
use axum::http::request::Parts;
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderName, StatusCode, Version};
use sha2::{Digest, Sha256};

const TOKEN: &str = "WASMILL_TOKEN";
const SHORTEST_TOKEN: usize = 16;

/// How a server tells whom to trust.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rule {
    /// The token's digest, so that the time that a comparison takes says nothing of the token.
    /// Loopback then counts for nothing, as a proxy on this machine may bring anyone's requests.
    Token([u8; 32]),
    Loopback,
    Nobody,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Trusted,
    Public,
}

type Refusal = (StatusCode, String);

impl Rule {
    /// For a server that listens on `address`.
    pub fn from_env(address: SocketAddr) -> Result<Self> {
        match env::var(TOKEN) {
            Ok(token) => Self::new(Some(&token), address),
            Err(VarError::NotPresent) => Self::new(None, address),
            Err(VarError::NotUnicode(_)) => bail!("{TOKEN} is not text"),
        }
    }

    fn new(token: Option<&str>, address: SocketAddr) -> Result<Self> {
        let Some(token) = token.map(str::trim) else {
            return Ok(match address.ip().is_loopback() {
                true => Self::Loopback,
                false => Self::Nobody,
            });
        };
        ensure!(
            token.len() >= SHORTEST_TOKEN && token.bytes().all(|byte| byte.is_ascii_graphic()),
            "{TOKEN} must have at least {SHORTEST_TOKEN} characters of ASCII, and no spaces; `openssl rand -hex 16` makes one"
        );
        Ok(Self::Token(Sha256::digest(token).into()))
    }

    fn judge(self, version: Version, headers: &HeaderMap) -> Result<Access, Refusal> {
        match (self, bearer(headers)) {
            (Self::Token(digest), Some(given)) if Sha256::digest(given)[..] == digest => {
                Ok(Access::Trusted)
            }
            (Self::Token(_), Some(_)) => Err((
                StatusCode::UNAUTHORIZED,
                format!("the token is not this host's {TOKEN}\n"),
            )),
            // No direct client speaks HTTP/1.0, but nginx has long done so, with no other sign of a proxy.
            (Self::Loopback, _) if version >= Version::HTTP_11 && is_local(headers) => {
                Ok(Access::Trusted)
            }
            _ => Ok(Access::Public),
        }
    }
}

impl Access {
    pub fn require(self) -> Result<(), Refusal> {
        let advice = format!(
            "this needs the host's {TOKEN} or, if it has none, a direct request to a loopback --listen address\n"
        );
        (self == Self::Trusted)
            .then_some(())
            .ok_or((StatusCode::FORBIDDEN, advice))
    }
}

/// Takes the [`Rule`] from the request's extensions, and trusts nobody if there is none.
impl<S: Sync> FromRequestParts<S> for Access {
    type Rejection = Refusal;

    async fn from_request_parts(request: &mut Parts, _: &S) -> Result<Self, Refusal> {
        let rule = request.extensions.get().copied();
        rule.unwrap_or(Rule::Nobody)
            .judge(request.version, &request.headers)
    }
}

fn bearer(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}

/// Coming over loopback is not enough. A web page can have its own name resolve to 127.0.0.1, which
/// shows in `Host`, or post here from its own origin; and a proxy passes on strangers' requests.
fn is_local(headers: &HeaderMap) -> bool {
    let Some(host) = headers.get(HOST).and_then(|host| host.to_str().ok()) else {
        return false;
    };
    let is_loopback = |authority: Authority| {
        let name = authority.host().trim_matches(['[', ']']);
        name.eq_ignore_ascii_case("localhost")
            || name.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
    };
    let tells_of_proxy = |name: &HeaderName| {
        name.as_str().contains("forwarded") || ["via", "x-real-ip"].contains(&name.as_str())
    };
    host.parse().is_ok_and(is_loopback)
        && !headers.keys().any(tells_of_proxy)
        && (headers.get(ORIGIN)).is_none_or(|origin| *origin == format!("http://{host}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECRET: &str = "0123456789abcdef";

    fn judge(
        token: Option<&str>,
        listen: &str,
        headers: &[(&'static str, &str)],
    ) -> Option<Access> {
        let parse =
            |&(name, value): &(_, &str)| (HeaderName::from_static(name), value.parse().unwrap());
        let rule = Rule::new(token, listen.parse().unwrap()).unwrap();
        rule.judge(Version::HTTP_11, &headers.iter().map(parse).collect())
            .ok()
    }

    #[test]
    fn with_no_token_only_a_direct_request_to_a_loopback_listener_is_trusted() {
        let on_loopback = |headers: &[_]| judge(None, "127.0.0.1:1", headers).unwrap();
        for host in ["localhost", "LOCALHOST:1", "127.0.0.1:1", "[::1]:1"] {
            assert_eq!(on_loopback(&[("host", host)]), Access::Trusted, "{host}");
        }
        for host in [
            "example.test",
            "localhost.example.test",
            "127.0.0.1.example.test",
            "",
        ] {
            assert_eq!(on_loopback(&[("host", host)]), Access::Public, "{host}");
        }
        let local = ("host", "localhost:1");
        assert_eq!(
            on_loopback(&[local, ("origin", "http://localhost:1")]),
            Access::Trusted
        );
        for name in ["origin", "forwarded", "x-forwarded-for", "x-real-ip", "via"] {
            assert_eq!(
                on_loopback(&[local, (name, "http://localhost:2")]),
                Access::Public
            );
        }
        assert_eq!(on_loopback(&[]), Access::Public);
        let headers = HeaderMap::from_iter([(HOST, local.1.parse().unwrap())]);
        assert_eq!(
            Rule::Loopback.judge(Version::HTTP_10, &headers),
            Ok(Access::Public)
        );
        assert_eq!(judge(None, "0.0.0.0:1", &[local]), Some(Access::Public));
    }

    #[test]
    fn with_a_token_nothing_else_is_trusted() {
        let token = format!("{SECRET}\r\n");
        let sending = |header| judge(Some(&token), "127.0.0.1:1", &[header]);
        assert_eq!(sending(("host", "localhost")), Some(Access::Public));
        assert_eq!(
            sending(("authorization", "bearer 0123456789abcdef")),
            Some(Access::Trusted)
        );
        assert_eq!(sending(("authorization", "Bearer 0123456789abcde")), None);
        assert!(Access::Public.require().is_err() && Access::Trusted.require().is_ok());
    }

    #[test]
    fn an_empty_or_short_token_is_refused() {
        for token in ["", " ", &SECRET[1..]] {
            assert!(Rule::new(Some(token), "127.0.0.1:1".parse().unwrap()).is_err());
        }
    }
}
