//! Which server and schema: a connection string, with its gaps filled from the environment as libpq does.
//!
//! No message quotes the string, as a password may be anywhere in one that is malformed.

use std::sync::LazyLock;

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use regex::Regex;

use crate::model::Map;

pub const DEFAULT_SCHEMA: &str = "pipa";
const DEFAULT_PORT: u16 = 5432;
/// PostgreSQL would cut a longer name short.
const LONGEST_NAME: usize = 63;
/// Where Debian's, Red Hat's and PostgreSQL's own builds put the socket.
const SOCKET_FOLDERS: [&str; 2] = ["/var/run/postgresql", "/tmp"];
const FORM: &str =
    "a PostgreSQL server is given as postgresql://USER@HOST:PORT/DATABASE, with special characters percent-encoded";

/// The settings that are understood, and the variables that stand in for them.
const SETTINGS: [(&str, &str); 16] = [
    ("host", "PGHOST"),
    ("hostaddr", "PGHOSTADDR"),
    ("port", "PGPORT"),
    ("dbname", "PGDATABASE"),
    ("user", "PGUSER"),
    ("password", "PGPASSWORD"),
    ("passfile", "PGPASSFILE"),
    ("options", "PGOPTIONS"),
    ("application_name", "PGAPPNAME"),
    ("connect_timeout", "PGCONNECT_TIMEOUT"),
    ("target_session_attrs", "PGTARGETSESSIONATTRS"),
    ("channel_binding", "PGCHANNELBINDING"),
    ("sslmode", "PGSSLMODE"),
    ("sslrootcert", "PGSSLROOTCERT"),
    ("sslcert", "PGSSLCERT"),
    ("sslkey", "PGSSLKEY"),
];

/// The user, password, hosts, database and further settings.
static URL: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?is)^postgres(?:ql)?://(?:([^:/?]*)(?::([^/]*))?@)?([^/?@]*)(?:/([^?@]*))?(?:\?(.*))?$")
        .expect("a valid pattern")
});
static HOST_AND_PORT: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"^(?:\[([^\]]*)\]|([^:]*))(?::(\d*))?$").expect("a valid pattern"));

/// A setting's name, and its value with or without quotes.
static WORD: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?s)(\w+)\s*=\s*(?:'((?:\\.|[^'\\])*)'|((?:\\.|[^\s\\])*))").expect("a valid pattern")
});

type Settings = Map<String, String>;

#[derive(Clone)]
pub struct Server {
    settings: Settings,
    /// They are tried in turn.
    pub(super) endpoints: Vec<Endpoint>,
    pub(super) user: String,
    pub(super) database: String,
    pub schema: String,
}

#[derive(Clone)]
pub(super) struct Endpoint {
    /// A name, an address, or the folder of a socket.
    pub host: String,
    /// Spares looking the name up.
    pub address: Option<String>,
    pub port: u16,
}

impl Endpoint {
    pub fn is_on_this_machine(&self) -> bool {
        let is_own = |host: &String| {
            host.starts_with('/')
                || host.eq_ignore_ascii_case("localhost")
                || host.parse().is_ok_and(|address: std::net::IpAddr| address.is_loopback())
        };
        is_own(&self.host) && self.address.iter().all(is_own)
    }
}

pub fn is_url(text: &str) -> bool {
    ["postgres://", "postgresql://"].iter().any(|scheme| text.trim().to_ascii_lowercase().starts_with(scheme))
}

impl Server {
    /// `text` is a URL, or words such as `host=db dbname=profiles`. Nothing is sent yet.
    pub fn new(text: &str, schema: Option<&str>) -> Result<Self> {
        Self::with_environment(text, schema, |name| std::env::var(name).ok())
    }

    fn with_environment(text: &str, schema: Option<&str>, variable: impl Fn(&str) -> Option<String>) -> Result<Self> {
        let mut settings = if is_url(text) { from_url(text.trim()) } else { from_words(text) }.context(FORM)?;
        settings.retain(|_, value| !value.is_empty());
        ensure!(
            settings.keys().all(|key| SETTINGS.iter().any(|(known, _)| known == key)),
            "the connection string has a setting other than {}",
            SETTINGS.iter().map(|(name, _)| name).format(", ")
        );
        // A wrong separator leaves the next setting, which may be the password, in one of these.
        let is_run_on = |key: &str| settings.get(key).is_some_and(|value| value.contains('='));
        ensure!(!["host", "dbname", "user"].into_iter().any(is_run_on), FORM);
        let variable = |name: &str| variable(name).filter(|value| !value.is_empty());
        ensure!(variable("PGSERVICE").is_none(), "service files are not read; unset PGSERVICE, and give a URL");
        ensure!(variable("PGSSLCRL").is_none(), "revocation lists are not read; unset PGSSLCRL to go on without");
        for (key, value) in SETTINGS.iter().filter_map(|(key, name)| Some((key, variable(name)?))) {
            settings.entry((*key).to_owned()).or_insert(value);
        }
        let user = settings.get("user").cloned().or_else(|| whoami::username().ok()).context("set PGUSER")?;
        let database = settings.get("dbname").unwrap_or(&user).clone();
        let schema = schema.unwrap_or(DEFAULT_SCHEMA).to_owned();
        ensure!((1..=LONGEST_NAME).contains(&schema.len()), "a schema's name has 1 to {LONGEST_NAME} bytes");
        Ok(Self { endpoints: endpoints(&settings)?, settings, user, database, schema })
    }

    pub(super) fn setting(&self, name: &str) -> Option<&str> {
        self.settings.get(name).map(String::as_str)
    }
}

/// Without the password.
impl std::fmt::Display for Server {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let hosts = self.endpoints.iter().map(|endpoint| format!("{}:{}", endpoint.host, endpoint.port));
        write!(f, "{}/{}, schema {}", hosts.format(","), self.database, self.schema)
    }
}

impl std::fmt::Debug for Server {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        std::fmt::Display::fmt(self, f)
    }
}

fn from_url(url: &str) -> Option<Settings> {
    let parts = URL.captures(url)?;
    let part = |index| parts.get(index).map_or("", |found| found.as_str());
    let places: Vec<_> = part(3).split(',').map(|place| HOST_AND_PORT.captures(place)).collect::<Option<_>>()?;
    let listed = |groups: &[usize]| {
        let item = |place: &regex::Captures<'_>| Some(groups.iter().find_map(|&at| place.get(at))?.as_str().to_owned());
        places.iter().map(|place| item(place).unwrap_or_default()).join(",")
    };
    let (hosts, ports) = (listed(&[1, 2]), listed(&[3]));
    let named = [("user", part(1)), ("password", part(2)), ("host", &hosts), ("port", &ports), ("dbname", part(4))];
    let further = part(5).split('&').filter(|pair| !pair.is_empty()).map(|pair| pair.split_once('='));
    let decoded = |text: &str| Some(percent_encoding::percent_decode_str(text).decode_utf8().ok()?.into_owned());
    named.into_iter().map(Some).chain(further).map(|pair| Some((decoded(pair?.0)?, decoded(pair?.1)?))).collect()
}

fn from_words(text: &str) -> Option<Settings> {
    let escape = Regex::new(r"(?s)\\(.)").expect("a valid pattern");
    let pair = |word: regex::Captures<'_>| {
        let value = word.get(2).or(word.get(3)).map_or("", |value| value.as_str());
        (word[1].to_owned(), escape.replace_all(value, "$1").into_owned())
    };
    WORD.replace_all(text, "").trim().is_empty().then(|| WORD.captures_iter(text).map(pair).collect())
}

fn endpoints(settings: &Settings) -> Result<Vec<Endpoint>> {
    let list = |key: &str| settings.get(key).map_or("", String::as_str).split(',').collect_vec();
    let (hosts, addresses, ports) = (list("host"), list("hostaddr"), list("port"));
    let endpoint = |index: usize| {
        let item = |list: &[&str]| list.get(index).filter(|item| !item.is_empty()).map(|&item| item.to_owned());
        let port =
            if let [only] = ports[..] { Some(only.to_owned()).filter(|it| !it.is_empty()) } else { item(&ports) };
        let port =
            port.map_or(Ok(DEFAULT_PORT), |port| port.parse()).ok().context("the port is not a port's number")?;
        let has_socket = |folder: &&str| std::path::Path::new(&format!("{folder}/.s.PGSQL.{port}")).exists();
        let socket = || SOCKET_FOLDERS.into_iter().find(has_socket).unwrap_or(SOCKET_FOLDERS[0]).to_owned();
        let address = item(&addresses);
        Ok(Endpoint { host: item(&hosts).or(address.clone()).unwrap_or_else(socket), address, port })
    };
    (0..hosts.len().max(addresses.len())).map(endpoint).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn server(text: &str) -> Result<Server> {
        let environment = [("PGHOST", "from-env"), ("PGPORT", "6000"), ("PGUSER", "ci")];
        let variable = |name: &str| environment.iter().find(|it| it.0 == name).map(|it| it.1.to_owned());
        Server::with_environment(text, None, variable)
    }

    #[test]
    fn variables_fill_only_the_gaps() {
        for (text, place) in [
            ("postgresql://", "from-env:6000/ci"),
            ("postgres://db/runs", "db:6000/runs"),
            ("postgresql://u:p@:5/", "from-env:5/u"),
            ("postgresql://[::1]:1,b:2/runs", "::1:1,b:2/runs"),
            ("postgresql:///my%20runs?host=%2Ftmp&port=7", "/tmp:7/my runs"),
            (r"host = db dbname='my \'runs\\'", r"db:6000/my 'runs\"),
        ] {
            assert_eq!(server(text).unwrap().to_string(), format!("{place}, schema pipa"));
        }
    }

    #[test]
    fn a_server_is_on_this_machine_only_if_its_name_and_address_both_say_so() {
        let is_here = |text: &str| server(text).unwrap().endpoints[0].is_on_this_machine();
        assert!(["host=/tmp", "host=LocalHost", "host=127.0.0.1", "host=::1"].into_iter().all(is_here));
        assert!(!["host=db", "host=192.0.2.1", "host=localhost hostaddr=192.0.2.1"].into_iter().any(is_here));
    }

    #[test]
    fn no_spelling_of_a_password_shows() {
        assert_eq!(server("postgresql://u:a@b?c%2F@db/runs").unwrap().setting("password"), Some("a@b?c/"));
        for text in [
            "postgresql://u:secret@db/runs",
            "postgresql://u:secret/secret@db/runs",
            "postgresql://u:12/secret@db/runs",
            "postgresql://u:secret",
            "postgresql://db/runs?password=a&secret=1",
            "postgresql:/u:secret@db/runs",
            "password=a secret",
            "host=db;password=secret",
            "postgresql://db/runs&password=secret",
            "postgresql://db:5432?user=me@corp&password=secret",
        ] {
            let said = server(text).map_or_else(|error| format!("{error:#}"), |server| format!("{server:?}"));
            assert!(!said.contains("secret"), "{text}: {said}");
        }
    }
}
