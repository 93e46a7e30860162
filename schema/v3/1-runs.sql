-- The kind of machine that a run was measured on, and whether it may show source text.

-- NULL unless `--host` was given.
ALTER TABLE _run_facts ADD COLUMN given_host TEXT;
ALTER TABLE _run_facts ADD COLUMN no_source INTEGER NOT NULL DEFAULT 0;
-- NULL unless one of pipa-db's own recorders took the samples.
ALTER TABLE _run_facts ADD COLUMN recorder TEXT;

-- Earlier formats did not store whether the host came from `--host`. It did if the profile's format names no machine,
-- or if the recording named another one for its binaries.
UPDATE _run_facts SET given_host = (
  SELECT r.host FROM _runs r WHERE r.id = _run_facts.run_id AND (
    r.format IN ('pprof', 'folded', 'jfr', 'cpuprofile', 'speedscope', 'firefox', 'callgrind', 'cachegrind', 'oprofile', 'gcov')
    OR r.host <> (SELECT max(u.recorded ->> 'host') FROM _run_modules u WHERE u.run_id = r.id)));

CREATE INDEX _runs_by_digest ON _runs (digest);

DROP VIEW runs;
-- One row per run: an ingested profile, or a merge of several.
CREATE VIEW runs AS SELECT
  r.name AS run, -- TEXT: The run's name, unique in the database.
  r.digest AS digest, -- TEXT: Hash of the recording's uncompressed bytes.
  r.commit_sha AS commit_sha, -- TEXT: The commit that was measured.
  r.branch AS branch, -- TEXT: The branch that was measured.
  r.recorded_at AS recorded_at, -- TEXT: When it was recorded, in ISO 8601 UTC; the file's date if the profile does not say.
  r.ingested_at AS ingested_at, -- TEXT: When it was stored, in ISO 8601 UTC.
  r.format AS format, -- TEXT: perf.data, simpleperf, perf-script, pprof, folded, jfr, cpuprofile, speedscope, firefox, callgrind, cachegrind, heaptrack, massif, dhat, heapprofile, oprofile, gcov, perf-stat or sar.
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
  f.thinned AS thinned, -- INTEGER: 1 if `thin` has dropped its samples and stacks. Its sums are whole.
  (SELECT coalesce(f.given_host, r.arch) UNION ALL SELECT text FROM _types) AS testbed, -- TEXT: The kind of machine: `--host` where that was given, or else arch. Histories and comparisons never mix testbeds.
  f.no_source AS no_source, -- INTEGER: 1 if it was stored with `--no-source`, and so shows no source text.
  (SELECT coalesce(f.recorder, iif(r.format = 'perf.data', 'perf', NULL)) UNION ALL SELECT text FROM _types) AS recorder -- TEXT: What took the samples of a perf.data run: events, ptrace or perf. NULL for other formats.
FROM _runs r
LEFT JOIN _run_facts f ON f.run_id = r.id;
