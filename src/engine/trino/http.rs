//! Requests to a coordinator: who asks, whom to trust, and when to try again.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use serde::de::DeserializeOwned;
use ureq::http::{Response, StatusCode};
use ureq::tls::{PemItem, RootCerts, TlsConfig};
use ureq::{Agent, Body, RequestBuilder};
use url::{Host, Url};

use crate::model::{Cancellation, limits};

/// A coordinator answers each poll within seconds, however long the query takes.
const REPLY_TIMEOUT: Duration = Duration::from_secs(120);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const CANCEL_TIMEOUT: Duration = Duration::from_secs(3);
const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
const ATTEMPTS: u32 = 12;
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(120);

type Reply = Result<Response<Body>, ureq::Error>;

pub struct Client {
    agent: Agent,
    origin: url::Origin,
    /// `None` leaves it to the token to say who asks.
    user: Option<String>,
    authorization: Option<String>,
}

impl Client {
    pub fn new(server: &Url) -> Result<Self> {
        let named = percent_encoding::percent_decode_str(server.username()).decode_utf8_lossy().into_owned();
        let user = Some(named).filter(|name| !name.is_empty()).or_else(|| variable("TRINO_USER"));
        let bearer = variable("TRINO_TOKEN").map(|token| format!("Bearer {token}"));
        // Trino takes any other user than a token's own for impersonation.
        let user = user.or_else(|| bearer.is_none().then(|| variable("USER").unwrap_or_else(|| "pipa-db".to_owned())));
        let basic = |password| {
            format!("Basic {}", BASE64_STANDARD.encode(format!("{}:{password}", user.as_deref().unwrap_or_default())))
        };
        let authorization = bearer.or_else(|| variable("TRINO_PASSWORD").map(basic));
        ensure!(
            authorization.is_none() || server.scheme() == "https" || is_loopback(server),
            "a password or token is sent only over https; change --server, or unset TRINO_PASSWORD and TRINO_TOKEN"
        );
        let config = Agent::config_builder()
            .http_status_as_error(false)
            .max_redirects(0)
            .user_agent(concat!("pipa-db/", env!("CARGO_PKG_VERSION")))
            .timeout_connect(Some(CONNECT_TIMEOUT))
            .timeout_global(Some(REPLY_TIMEOUT))
            .tls_config(TlsConfig::builder().root_certs(trusted_roots()?).build());
        Ok(Self { agent: config.build().into(), origin: server.origin(), user, authorization })
    }

    pub fn submit<T: DeserializeOwned>(
        &self,
        statement: &str,
        headers: &[(&str, &str)],
        cancellation: &Cancellation,
    ) -> Result<T> {
        let uri = format!("{}/v1/statement", self.origin.ascii_serialization());
        // A statement that may have arrived is not sent twice.
        self.exchange(false, cancellation, || {
            let request = self.identify(self.agent.post(&uri), &uri).content_type("text/plain; charset=utf-8");
            headers.iter().fold(request, |request, &(name, value)| request.header(name, value)).send(statement)
        })
    }

    pub fn fetch<T: DeserializeOwned>(&self, uri: &str, cancellation: &Cancellation) -> Result<T> {
        self.exchange(true, cancellation, || self.identify(self.agent.get(uri), uri).call())
    }

    pub fn cancel(&self, uri: &str) {
        let request = self.identify(self.agent.delete(uri), uri);
        // If this fails, the coordinator ends the query once nobody polls it.
        let _ = request.config().timeout_global(Some(CANCEL_TIMEOUT)).build().call();
    }

    /// The secret goes only to the server that the user named, wherever a reply points.
    fn identify<B>(&self, request: RequestBuilder<B>, uri: &str) -> RequestBuilder<B> {
        let request = request.header("X-Trino-Source", "pipa-db");
        let request = self.user.iter().fold(request, |request, user| request.header("X-Trino-User", user));
        match &self.authorization {
            Some(secret) if Url::parse(uri).is_ok_and(|uri| uri.origin() == self.origin) => {
                request.header("Authorization", secret)
            }
            _ => request,
        }
    }

    fn exchange<T: DeserializeOwned>(
        &self,
        may_repeat: bool,
        cancellation: &Cancellation,
        send: impl Fn() -> Reply,
    ) -> Result<T> {
        let attempts = || {
            let mut attempt = 1;
            loop {
                let backoff = (FIRST_PAUSE * (1 << (attempt - 1))).min(LONGEST_PAUSE);
                let (error, pause) = match send().and_then(read_body) {
                    Ok(reply) if is_transient(&reply) => (refusal(&reply), retry_after(&reply).unwrap_or(backoff)),
                    Ok(reply) if reply.status() == StatusCode::OK => {
                        return serde_json::from_slice(reply.body()).context("the reply is not Trino's");
                    }
                    Ok(reply) => return Err(refusal(&reply)),
                    Err(error @ ureq::Error::Io(_)) if may_repeat => {
                        (anyhow!("the connection was lost: {error}"), backoff)
                    }
                    Err(error) => bail!("cannot reach Trino: {error}"),
                };
                if attempt == ATTEMPTS || pause > LONGEST_RETRY_AFTER {
                    return Err(error);
                }
                sleep(pause, cancellation)?;
                attempt += 1;
            }
        };
        attempts().with_context(|| self.origin.ascii_serialization())
    }
}

fn read_body(reply: Response<Body>) -> Result<Response<Vec<u8>>, ureq::Error> {
    let (head, body) = reply.into_parts();
    Ok(Response::from_parts(head, body.into_with_config().limit(limits::RECORD).read_to_vec()?))
}

/// What gateways answer under load. The protocol counts an empty page with them.
fn is_transient(reply: &Response<Vec<u8>>) -> bool {
    matches!(reply.status().as_u16(), 429 | 502..=504) || (reply.status() == StatusCode::OK && reply.body().is_empty())
}

fn retry_after(reply: &Response<Vec<u8>>) -> Option<Duration> {
    let text = reply.headers().get("Retry-After")?.to_str().ok()?;
    let until = || jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(text).ok();
    let from_now = || until()?.duration_since(jiff::Timestamp::now()).try_into().ok();
    text.parse().ok().map(Duration::from_secs).or_else(from_now)
}

fn refusal(reply: &Response<Vec<u8>>) -> anyhow::Error {
    let body = String::from_utf8_lossy(reply.body());
    let said = body.lines().next().filter(|line| !line.starts_with('<'));
    let said = said.map(|line| format!(": {line:.200}")).unwrap_or_default();
    let is_stranger = reply.status() == StatusCode::UNAUTHORIZED;
    let hint = if is_stranger { "; set TRINO_USER with TRINO_PASSWORD, or TRINO_TOKEN" } else { "" };
    anyhow!("the server answered {}{said}{hint}", reply.status())
}

fn sleep(pause: Duration, cancellation: &Cancellation) -> Result<()> {
    let start = Instant::now();
    while start.elapsed() < pause {
        cancellation.check()?;
        std::thread::sleep(FIRST_PAUSE);
    }
    Ok(())
}

fn trusted_roots() -> Result<RootCerts> {
    let Some(path) = variable("TRINO_CA_FILE") else { return Ok(RootCerts::PlatformVerifier) };
    let pem = std::fs::read(&path).with_context(|| path.clone())?;
    let certificate = |item| if let Ok(PemItem::Certificate(found)) = item { Some(found) } else { None };
    let certificates: Vec<_> = ureq::tls::parse_pem(&pem).filter_map(certificate).collect();
    ensure!(!certificates.is_empty(), "{path}: holds no PEM certificate");
    Ok(RootCerts::new_with_certs(&certificates))
}

fn is_loopback(server: &Url) -> bool {
    match server.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        host => host == Some(Host::Domain("localhost")),
    }
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}
