-- What a run measured and how long it took, and the source files of its binaries.

CREATE TABLE _run_facts (
  run_id INTEGER PRIMARY KEY,
  benchmark TEXT,
  duration_ns INTEGER,
  blocked_ns INTEGER,
  preempted_ns INTEGER,
  cpu_ns INTEGER,
  thinned INTEGER NOT NULL
) STRICT;

DROP VIEW runs;
-- One row per run: an ingested profile, or a merge of several.
CREATE VIEW runs AS SELECT
  r.name AS run, -- TEXT: The run's name, unique in the database.
  r.digest AS digest, -- TEXT: Hash of the recording's uncompressed bytes.
  r.commit_sha AS commit_sha, -- TEXT: The commit that was measured.
  r.branch AS branch, -- TEXT: The branch that was measured.
  r.recorded_at AS recorded_at, -- TEXT: When it was recorded, in ISO 8601 UTC; the file's date if the profile does not say.
  r.ingested_at AS ingested_at, -- TEXT: When it was stored, in ISO 8601 UTC.
  r.format AS format, -- TEXT: perf.data, simpleperf, perf-script, pprof, folded, jfr, cpuprofile, speedscope, firefox, callgrind, cachegrind, oprofile, gcov, perf-stat or sar.
  r.host AS host, -- TEXT: The recording machine's name.
  r.arch AS arch, -- TEXT: The recording machine's architecture.
  r.command AS command, -- TEXT: The recorder's command line.
  r.partial AS partial, -- INTEGER: 1 if the recording was cut short and its whole records were salvaged.
  f.benchmark AS benchmark, -- TEXT: What was measured: `--benchmark`, or else the recorded command with the program as its module's name.
  (SELECT value FROM _labels WHERE run_id = r.id AND key = 'series') AS series, -- TEXT: The name that repeats share.
  f.duration_ns AS duration_ns, -- INTEGER: Wall time, from the recording's first record to its last.
  (SELECT CAST(strftime('%s', r.recorded_at) AS INTEGER) UNION ALL SELECT integer FROM _types) AS recorded_unix, -- INTEGER: recorded_at in seconds since 1970.
  f.blocked_ns AS blocked_ns, -- INTEGER: The part of the wall time in which every thread slept or waited; NULL without switch records.
  f.preempted_ns AS preempted_ns, -- INTEGER: The part of the wall time that was lost to other programs; NULL without switch records.
  f.cpu_ns AS cpu_ns, -- INTEGER: CPU time as the kernel counted it, for a run that `ab` or `record` made.
  f.thinned AS thinned -- INTEGER: 1 if `thin` has dropped its samples and stacks. Its sums are whole.
FROM _runs r
LEFT JOIN _run_facts f ON f.run_id = r.id;

-- One row per binary and source file whose whole text is stored.
CREATE VIEW source_files AS SELECT
  m.build_id AS build_id, -- TEXT: The binary's key.
  p.path AS file, -- TEXT: The path in the debug information.
  t.hash AS text_hash -- TEXT: Hash of the text. A file was edited between two builds if its hashes differ.
FROM _modules m
JOIN _files p ON p.module_id = m.id
JOIN _texts t ON t.id = p.text_id;

CREATE TABLE _compilers (
  module_id INTEGER NOT NULL,
  compiler TEXT NOT NULL,
  PRIMARY KEY (module_id, compiler)
) STRICT, WITHOUT ROWID;

-- One row per binary and way in which code that a run met in it was compiled.
CREATE VIEW compilers AS SELECT
  m.build_id AS build_id, -- TEXT: The binary's key.
  c.compiler AS compiler -- TEXT: The compiler and its version, as the debug information names them. GCC adds its flags.
FROM _modules m
JOIN _compilers c ON c.module_id = m.id;

INSERT INTO _endings VALUES (7, 'no_frame_pointer');

DROP VIEW stacks;
-- One row per distinct stack of a run and event.
CREATE VIEW stacks AS SELECT
  r.name AS run, -- TEXT: The run's name.
  e.name AS event, -- TEXT: The event's plain name.
  k.id AS stack_id, -- INTEGER: Joins samples and stack_frames.
  n.name AS ending, -- TEXT: Why it ends: complete, not_recorded, frame_limit, stack_bytes, unmapped_address, no_unwind_info, no_frame_pointer or unknown.
  k.samples AS samples, -- INTEGER: Samples with this stack.
  k.weight AS weight -- INTEGER: Their weight.
FROM _runs r
JOIN _stacks k ON k.id BETWEEN r.first_stack AND r.last_stack
JOIN _events e ON e.id = k.event_id AND e.run_id = r.id
JOIN _endings n ON n.id = k.ending
WHERE r.histogram = 0;
