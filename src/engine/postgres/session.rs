//! One connection, which sees the schema's tables by their bare names and stops when it is cancelled.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use anyhow::{Context, Error, Result, anyhow, bail};
use postgres::config::SslMode;
use postgres::{Client, Config};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::dialect::identifier;
use super::server::{Endpoint, Server};
use super::{password, tls};
use crate::engine::text::quoted;
use crate::model::Cancellation;

const DEFAULT_TIMEOUT_SECONDS: i64 = 10;
const WATCH_PAUSE: Duration = Duration::from_millis(50);
/// The settings that the client's own parser knows as libpq does.
const PASSED_ON: [&str; 4] = ["options", "application_name", "target_session_attrs", "channel_binding"];
/// What our SQL and our reading of results rely on, whatever the server's defaults are.
const CONVENTIONS: &str = "SET standard_conforming_strings = on; SET TimeZone = 'UTC'; SET DateStyle = 'ISO';
    SET extra_float_digits = 3; SET default_transaction_isolation = 'read committed'";

pub struct Session {
    pub client: Client,
    /// Dropping it ends the thread that watches for a cancellation.
    _watch: mpsc::Sender<()>,
}

impl Session {
    pub fn open(server: &Server, cancellation: &Cancellation) -> Result<Self> {
        let mut outcome = Err(anyhow!("no host is given"));
        for endpoint in &server.endpoints {
            outcome = outcome.or_else(|_| {
                let (mode, tls) = tls::setup(server, endpoint)?;
                anyhow::Ok((connect(server, endpoint, mode, &tls, cancellation)?, tls))
            });
        }
        let (mut client, tls) = outcome?;
        let schema = quoted(&identifier(&server.schema));
        let prepared =
            client.batch_execute(&format!("{CONVENTIONS}; SELECT set_config('search_path', {schema}, false)"));
        prepared.map_err(|error| explain(error.into()))?;
        let ((watch, is_over), token, cancellation) = (mpsc::channel(), client.cancel_token(), cancellation.clone());
        std::thread::spawn(move || {
            while is_over.recv_timeout(WATCH_PAUSE) == Err(RecvTimeoutError::Timeout) {
                // It stops only a statement that is running, so it is sent until the session ends.
                if cancellation.is_cancelled() && token.cancel_query(tls.clone()).is_err() {
                    return;
                }
            }
        });
        Ok(Self { client, _watch: watch })
    }
}

fn connect(
    server: &Server,
    endpoint: &Endpoint,
    mode: SslMode,
    tls: &MakeRustlsConnect,
    cancellation: &Cancellation,
) -> Result<Client> {
    let word = |name: &str| {
        let value = server.setting(name)?.replace('\\', r"\\").replace('\'', r"\'");
        Some(format!(" {name}='{value}'"))
    };
    let words: String = PASSED_ON.into_iter().filter_map(word).collect();
    let mut config: Config = format!("application_name=pipa-db{words}").parse()?;
    let mode = if endpoint.host.starts_with('/') { SslMode::Disable } else { mode };
    config.host(&endpoint.host).port(endpoint.port).user(&server.user).dbname(&server.database).ssl_mode(mode);
    if let Some(address) = &endpoint.address {
        config.hostaddr(address.parse().context("hostaddr")?);
    }
    let password = password::find(server, endpoint);
    if let Ok(Some(password)) = &password {
        config.password(password);
    }
    let seconds = server.setting("connect_timeout").map_or(Ok(DEFAULT_TIMEOUT_SECONDS), |text| text.trim().parse());
    let seconds = seconds.context("connect_timeout")?;

    // The client's own time-out ends with the TCP handshake, and would wait for ever for a server that says nothing.
    let ((sender, answer), tls, start) = (mpsc::channel(), tls.clone(), Instant::now());
    std::thread::spawn(move || {
        let outcome = match config.connect(tls.clone()) {
            Err(error) if mode == SslMode::Prefer && error.to_string().contains("TLS handshake") => {
                config.ssl_mode(SslMode::Disable).connect(tls)
            }
            outcome => outcome,
        };
        sender.send(outcome).is_ok()
    });
    while seconds <= 0 || start.elapsed().as_secs() < seconds.unsigned_abs() {
        cancellation.check()?;
        match answer.recv_timeout(WATCH_PAUSE) {
            Ok(Ok(client)) => return Ok(client),
            Ok(Err(error)) => {
                let error = explain(error.into());
                let said = format!("{error:#}");
                if said.contains("does not support TLS") && server.setting("sslmode").is_none() {
                    bail!("the server offers no TLS; to use it unencrypted, add sslmode=disable or set PGSSLMODE");
                }
                if !said.contains("password missing") {
                    return Err(error);
                }
                password?;
                bail!("the server wants a password for {}; put it in PGPASSWORD or ~/.pgpass", server.user);
            }
            Err(RecvTimeoutError::Timeout) => {}
            Err(error) => return Err(error.into()),
        }
    }
    bail!("the server did not answer within {seconds} s; PGCONNECT_TIMEOUT sets how long to wait")
}

/// Leaves of a server's error only what the server said.
pub fn explain(error: Error) -> Error {
    match error.downcast_ref().and_then(postgres::Error::as_db_error) {
        Some(said) => anyhow!("{}{}", said.message(), said.hint().map(|hint| format!(" ({hint})")).unwrap_or_default()),
        None => error,
    }
}
