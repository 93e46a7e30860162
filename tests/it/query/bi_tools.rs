//! pandas, Datasette and DuckDB read what we write.

use super::fixture::history;
use crate::support::{Sandbox, project};

const PRELUDE: &str = "
import itertools, json, os, sqlite3, subprocess
def pipa(*arguments):
    return json.loads(subprocess.check_output([os.environ['PIPA'], *arguments, '--format', 'json']))
schema = {name: list(columns) for name, columns in itertools.groupby(pipa('schema'), lambda c: c['relation'])}
database = sqlite3.connect('file:pipa.db?mode=ro', uri=True)
";

pub fn tool(name: &str) -> String {
    let path = project("target/bi-tools/bin").join(name);
    assert!(path.exists(), "run scripts/setup/bi-tools first");
    path.to_str().unwrap().to_owned()
}

fn python(sandbox: &Sandbox, script: &str) -> String {
    sandbox.write("check.py", format!("{PRELUDE}{script}"));
    sandbox.sh(&format!("'{}' check.py", tool("python")))
}

#[test]
fn pandas_reads_every_relation_with_its_types() {
    let script = "
import pandas
types = {'INTEGER': 'Int64', 'REAL': 'Float64', 'TEXT': 'string'}
for name, columns in schema.items():
    frame = pandas.read_sql(f'select * from {name}', database, dtype_backend='numpy_nullable')
    assert list(frame.columns) == [c['column'] for c in columns], name
    for c in columns:
        values = frame[c['column']]
        assert values.isna().all() or str(values.dtype) == types[c['type']], (c, values.dtype)
print(pandas.read_sql('select * from samples', database).query('run == \"b\"').groupby('function').weight.sum().to_json())";
    assert_eq!(python(&history(), script), "{\"cold\":300,\"hot\":500}\n");
}

#[test]
fn datasette_serves_a_read_only_folder_with_our_metadata() {
    let script = "
import asyncio
from datasette.app import Datasette
metadata = json.load(open('metadata.json'))
async def browse():
    client = Datasette(['served/pipa.db'], metadata=metadata, settings={'sql_time_limit_ms': 60000}).client
    async def get(path):
        reply = await client.get(path)
        assert reply.status_code == 200, (path, reply.text)
        return reply
    for name in schema:
        rows = (await get(f'/pipa/{name}.json?_shape=array&_size=1')).json()
        assert len(rows) == database.execute(f'select min(count(*), 1) from {name}').fetchone()[0], name
    assert 'as objdump prints it' in (await get('/pipa/epm')).text
    front = (await get('/pipa')).text
    assert 'hot-lines' in front and '/pipa/_sample_batches' not in front
    for query in pipa('queries'):
        await get(f'/pipa/{query[\"name\"]}.json')
    assert (await get('/pipa/hot-functions.json?_shape=array')).json() == pipa('query', 'hot-functions')
    print((await get('/pipa/callers.json?_shape=array&run=b&function=cold&limit=1')).json()[0]['weight'])
asyncio.run(browse())";
    let sandbox = history();
    sandbox.sh("$PIPA metadata -o metadata.json; mkdir served; cp pipa.db served; chmod -R a-w served");
    assert_eq!(python(&sandbox, script), "300\n");
    // Root writes wherever it likes, so look for side files too.
    assert_eq!(sandbox.sh("cmp pipa.db served/pipa.db; ls -A served; chmod u+w served"), "pipa.db\n");
}

#[cfg(feature = "datafusion")]
#[test]
fn duckdb_reads_every_relation_of_a_dataset() {
    let script = "
import collections, duckdb, re
types = {'INTEGER': 'BIGINT', 'REAL': 'DOUBLE', 'TEXT': 'VARCHAR'}
for name, columns in schema.items():
    duckdb.sql(f\"create view {name} as from 'set/{name}/**/*.parquet'\")
    special = lambda name: 'VARCHAR' if name == 'stack_id' else name.endswith('_at') and 'TIMESTAMP WITH TIME ZONE'
    expected = [(c['column'], special(c['column']) or types[c['type']]) for c in columns]
    assert [row[:2] for row in duckdb.sql(f'describe {name}').fetchall()] == expected, name
    sql = 'select ' + ', '.join(f'\"{c}\"' for c, _ in expected if c != 'stack_id') + f' from {name}'
    as_text = re.sub(r'\"\\w+_at\"', lambda time: f\"strftime(make_timestamp(epoch_us({time[0]})), '%Y-%m-%dT%H:%M:%S.%gZ')\", sql)
    assert collections.Counter(duckdb.sql(as_text).fetchall()) == collections.Counter(database.execute(sql)), name
print(duckdb.sql(\"select sum(weight) from samples join stack_frames f using (stack_id) where run = 'b' and f.function = 'main'\").fetchall())";
    let sandbox = history();
    sandbox.pipa("export --format parquet -o set");
    assert_eq!(python(&sandbox, script), "[(800,)]\n");
}
