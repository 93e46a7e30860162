//! Which servers we connect to. `psql` says which certificates are to be accepted.

use crate::support::Sandbox;

/// Makes certificates as PostgreSQL's manual does, and defines `serve CERTIFICATE|off [SETTING]` and `try SETTINGS`.
const PRELUDE: &str = r#"
pg=$(printf '%s\n' /usr/lib/postgresql/*/bin | sort -V | tail -n 1)
owner() { if ((EUID == 0)); then runuser -u postgres -- "$@"; else "$@"; fi; }
echo 'main 1' | $PIPA ingest - --run one
export PIPA_DB=$PWD/pipa.db HOME=$(mktemp -d)
cd $HOME
trap 'owner $pg/pg_ctl -D data -m immediate stop >/dev/null; rm -rf $HOME' EXIT
sign() { openssl x509 -req -in $1.csr -CA $2.crt -CAkey $2.key -CAcreateserial -out $3.crt "${@:4}"; }
{
  for root in root stranger; do openssl req -new -x509 -nodes -subj /CN=root -keyout $root.key -out $root.crt; done
  for name in middle localhost owner; do openssl req -new -nodes -subj /CN=$name -keyout $name.key -out $name.csr; done
  sign middle root middle -extfile <(echo basicConstraints=CA:TRUE)
  sign owner root owner
  sign localhost root signed
  sign localhost root expired -days -1
  sign localhost root renamed -extfile <(echo subjectAltName=DNS:other)
  sign localhost middle chained; cat middle.crt >>chained.crt
  sign localhost owner forged; cat owner.crt >>forged.crt
  openssl req -new -x509 -subj /CN=localhost -key localhost.key -out self.crt
} 2>/dev/null
chmod 755 .; chmod 600 *.key; ((EUID != 0)) || chown postgres . localhost.key
owner $pg/initdb -N -A trust -U owner data >/dev/null
printf '%s\n' 'hostssl template1 all 127.0.0.1/32 cert' 'host all all 127.0.0.1/32 trust' >data/pg_hba.conf
serve() {
  [[ ! -e data/postmaster.pid ]] || owner $pg/pg_ctl -D data -m fast stop >/dev/null
  tls="-c ssl=on -c ssl_cert_file=$PWD/$1.crt -c ssl_key_file=$PWD/localhost.key -c ssl_ca_file=$PWD/root.crt"
  [[ $1 != off ]] || tls=
  owner $pg/pg_ctl -D data -l log -w -o "-p $port -h 127.0.0.1 -k '' -c fsync=off $tls ${2:-}" start >/dev/null
}
try() {
  server="host=localhost hostaddr=127.0.0.1 port=$port user=owner dbname=postgres $*"
  psql -X "$server" -c '' 2>/dev/null && echo -n yes/ || echo -n no/
  $PIPA export --format postgres -o "$server" 2>said && echo yes || echo no
}
"#;

/// For each `try`, whether psql connects and whether we do.
fn outcomes(script: &str) -> Vec<String> {
    let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    Sandbox::new().sh(&format!("port={port}{PRELUDE}{script}")).lines().map(str::to_owned).collect()
}

#[test]
#[ignore = "needs scripts/test-fleet"]
fn certificates_are_judged_as_psql_judges_them() {
    let accepted = "full='sslmode=verify-full sslrootcert=root.crt'
        serve signed; try sslmode=require; try $full; try $full dbname=template1 sslcert=owner.crt sslkey=owner.key
        serve signed '-c ssl_max_protocol_version=TLSv1.2'; try $full
        serve chained; try $full
        serve self; try $full sslrootcert=self.crt
        serve renamed; try $full host=other";
    let refused = "try $full
        serve signed; try $full host=other; try $full sslrootcert=stranger.crt
        serve self; try $full
        serve expired; try $full
        serve forged; try $full";
    assert_eq!(outcomes(&format!("{accepted}\n{refused}")), [&["yes/yes"; 7][..], &["no/no"; 6]].concat());
}

#[test]
#[ignore = "needs scripts/test-fleet"]
fn another_host_gets_plain_text_only_on_request() {
    let script = "serve off; try; try host=db; grep -o sslmode=disable said
        try host=db sslmode=disable; PGSSLMODE=prefer try host=db
        serve self; try host=db";
    assert_eq!(outcomes(script), ["yes/yes", "yes/no", "sslmode=disable", "yes/yes", "yes/yes", "yes/yes"]);
}
