-- Runs, their events and tasks, and what is doubtful about them.
--
-- The comment above a view and the `TYPE: text` comment of each of its columns are the reference
-- that `pipa-db schema` prints. Views keep to plain joins, which any SQLite client can read.

CREATE TABLE _runs (
  id INTEGER PRIMARY KEY,
  name TEXT NOT NULL UNIQUE,
  digest TEXT NOT NULL,
  commit_sha TEXT,
  branch TEXT,
  recorded_at TEXT,
  ingested_at TEXT NOT NULL,
  format TEXT NOT NULL,
  host TEXT,
  arch TEXT,
  command TEXT,
  partial INTEGER NOT NULL,
  clock TEXT,
  start_ns INTEGER,
  histogram INTEGER NOT NULL,
  epm_scope TEXT NOT NULL,
  -- A run's rows are consecutive in the large tables, so those need no index.
  first_sample INTEGER NOT NULL,
  last_sample INTEGER NOT NULL,
  first_stack INTEGER NOT NULL,
  last_stack INTEGER NOT NULL,
  first_chain INTEGER NOT NULL,
  last_chain INTEGER NOT NULL,
  first_task INTEGER NOT NULL,
  last_task INTEGER NOT NULL
) STRICT;

-- One row per run: an ingested profile, or a merge of several.
CREATE VIEW runs AS SELECT
  r.name AS run, -- TEXT: The run's name, unique in the database.
  r.digest AS digest, -- TEXT: Hash of the recording's uncompressed bytes.
  r.commit_sha AS commit_sha, -- TEXT: The commit that was measured.
  r.branch AS branch, -- TEXT: The branch that was measured.
  r.recorded_at AS recorded_at, -- TEXT: When it was recorded, in ISO 8601 UTC; the file's date if the profile does not say.
  r.ingested_at AS ingested_at, -- TEXT: When it was stored, in ISO 8601 UTC.
  r.format AS format, -- TEXT: perf.data, simpleperf, perf-script, pprof, folded, oprofile or gcov.
  r.host AS host, -- TEXT: The recording machine's name.
  r.arch AS arch, -- TEXT: The recording machine's architecture.
  r.command AS command, -- TEXT: The recorder's command line.
  r.partial AS partial -- INTEGER: 1 if the recording was cut short and its whole records were salvaged.
FROM _runs r;

CREATE TABLE _labels (
  run_id INTEGER NOT NULL,
  key TEXT NOT NULL,
  value TEXT NOT NULL,
  PRIMARY KEY (run_id, key)
) STRICT, WITHOUT ROWID;

-- One row per label of a run.
CREATE VIEW run_labels AS SELECT
  r.name AS run, -- TEXT: The run's name.
  l.key AS key, -- TEXT: The K of `--label K=V`.
  l.value AS value -- TEXT: The V of `--label K=V`.
FROM _runs r
JOIN _labels l ON l.run_id = r.id;

CREATE TABLE _origins (
  run_id INTEGER NOT NULL,
  position INTEGER NOT NULL,
  origin TEXT NOT NULL,
  digest TEXT NOT NULL,
  factor INTEGER NOT NULL,
  PRIMARY KEY (run_id, position)
) STRICT, WITHOUT ROWID;

-- One row per input of a merged run.
CREATE VIEW run_origins AS SELECT
  r.name AS run, -- TEXT: The merged run's name.
  o.origin AS origin, -- TEXT: The input's name when it was merged.
  o.digest AS origin_digest, -- TEXT: The input's digest.
  o.factor AS factor -- INTEGER: What the input was multiplied by.
FROM _runs r
JOIN _origins o ON o.run_id = r.id;

CREATE TABLE _events (
  id INTEGER PRIMARY KEY,
  run_id INTEGER NOT NULL,
  name TEXT NOT NULL,
  raw_name TEXT NOT NULL,
  unit TEXT NOT NULL,
  pmu TEXT,
  precise_ip INTEGER,
  stack_method TEXT NOT NULL,
  samples INTEGER NOT NULL,
  weight INTEGER NOT NULL,
  UNIQUE (run_id, name)
) STRICT;

-- One row per event of a run. Events are never added together.
CREATE VIEW events AS SELECT
  r.name AS run, -- TEXT: The run's name.
  e.name AS event, -- TEXT: The plain name, qualified only where two events of a run would collide.
  e.raw_name AS raw_event, -- TEXT: The name as the recorder wrote it.
  e.unit AS unit, -- TEXT: What weight counts, such as nanoseconds or cycles.
  e.samples AS samples, -- INTEGER: Number of samples.
  e.weight AS weight, -- INTEGER: Sum of the samples' periods.
  e.pmu AS pmu, -- TEXT: The counter unit, where the event names one, such as cpu_core.
  e.precise_ip AS precise_ip, -- INTEGER: perf's precision, 0 to 3. At 0, cost lands a little after the slow instruction.
  e.stack_method AS stack_method -- TEXT: How callers were found: frame_pointer, dwarf, lbr, recorder or none.
FROM _runs r
JOIN _events e ON e.run_id = r.id;

CREATE TABLE _diagnostics (
  run_id INTEGER NOT NULL,
  kind TEXT NOT NULL,
  module TEXT,
  count INTEGER NOT NULL,
  message TEXT NOT NULL,
  -- 1 for what follows from the binaries at hand, and is worked out again by `symbolize`.
  derived INTEGER NOT NULL
) STRICT;
CREATE INDEX _diagnostics_by_run ON _diagnostics (run_id);

-- One row per run, cause and module: what was lost, cut or left unnamed.
CREATE VIEW diagnostics AS SELECT
  r.name AS run, -- TEXT: The run's name.
  d.kind AS kind, -- TEXT: The cause, such as lost_samples or binary_not_found.
  d.module AS module, -- TEXT: The module concerned; NULL for the whole run.
  d.count AS count, -- INTEGER: Samples affected; records or lines for what never became a sample.
  d.message AS message -- TEXT: What happened, and what would help.
FROM _runs r
JOIN _diagnostics d ON d.run_id = r.id;

-- What samples share besides their stack. Keeping it here keeps the sample table narrow.
CREATE TABLE _tasks (
  id INTEGER PRIMARY KEY,
  pid INTEGER,
  tid INTEGER,
  comm TEXT,
  process TEXT,
  cpu INTEGER,
  label_set INTEGER
) STRICT;

CREATE TABLE _sample_labels (
  run_id INTEGER NOT NULL,
  label_set INTEGER NOT NULL,
  position INTEGER NOT NULL,
  key TEXT NOT NULL,
  value TEXT,
  number INTEGER,
  unit TEXT,
  PRIMARY KEY (run_id, label_set, position)
) STRICT, WITHOUT ROWID;

-- One row per label of a set that samples carry, as pprof's do. Join samples on run and label_set.
CREATE VIEW sample_labels AS SELECT
  r.name AS run, -- TEXT: The run's name.
  l.label_set AS label_set, -- INTEGER: The set's number within the run.
  l.key AS key, -- TEXT: The label's name.
  l.value AS value, -- TEXT: Its value, if that is text.
  l.number AS number, -- INTEGER: Its value, if that is a number.
  l.unit AS unit -- TEXT: The number's unit.
FROM _runs r
JOIN _sample_labels l ON l.run_id = r.id;
