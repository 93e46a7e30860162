//! libpq's password file, whose lines are `HOST:PORT:DATABASE:USER:PASSWORD`.

use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

use super::server::{Endpoint, Server};

const GROUP_OR_OTHERS: u32 = 0o077;

/// An error says why the file was passed over, which matters only if the server wants a password.
pub fn find(server: &Server, endpoint: &Endpoint) -> Result<Option<String>> {
    if let Some(given) = server.setting("password") {
        return Ok(Some(given.to_owned()));
    }
    let path = server.setting("passfile").map(PathBuf::from).or_else(|| Some(std::env::home_dir()?.join(".pgpass")));
    let Some(path) = path.filter(|path| path.is_file()) else { return Ok(None) };
    let name = path.display().to_string();
    let is_private = path.metadata()?.permissions().mode() & GROUP_OR_OTHERS == 0;
    ensure!(is_private, "{name} is not used, as others may read it (chmod 600 mends that)");
    let text = std::fs::read_to_string(&path).context(name)?;
    let socket_alias = endpoint.host.starts_with('/').then_some("localhost");
    let port = endpoint.port.to_string();
    let mut hosts = std::iter::once(endpoint.host.as_str()).chain(socket_alias);
    Ok(hosts.find_map(|host| look_up(&text, [host, &port, &server.database, &server.user])))
}

fn look_up(text: &str, wanted: [&str; 4]) -> Option<String> {
    let mut lines = text.lines().filter(|line| !line.starts_with('#')).map(fields);
    let fits = |fields: &Vec<String>| fields.iter().zip(wanted).all(|(field, wanted)| field == "*" || field == wanted);
    lines.find(|fields| fields.len() > wanted.len() && fits(fields)).map(|mut fields| fields.swap_remove(wanted.len()))
}

/// A backslash takes the meaning from a colon or a backslash.
fn fields(line: &str) -> Vec<String> {
    let (mut fields, mut field, mut characters) = (Vec::new(), String::new(), line.chars());
    while let Some(character) = characters.next() {
        match character {
            ':' => fields.push(std::mem::take(&mut field)),
            '\\' => field.push(characters.next().unwrap_or('\\')),
            other => field.push(other),
        }
    }
    fields.push(field);
    fields
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_first_line_that_fits_has_the_password() {
        let text = "# *:*:*:*:comment\r\n\r\ndb:1:*:ci:wrong port\r\ndb:5432:*:ci:a\\:b\\\\c\r\n*:*:*:*:any\r\n";
        assert_eq!(super::look_up(text, ["db", "5432", "runs", "ci"]).unwrap(), r"a:b\c");
        assert_eq!(super::look_up(text, ["db", "5432", "runs", "other"]).unwrap(), "any");
    }
}
