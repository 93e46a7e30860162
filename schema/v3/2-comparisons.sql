-- A comparison is one of a name, a benchmark and a testbed. It has one outcome, over all the metrics that were judged.

CREATE TABLE _comparison_runs (
  comparison_id INTEGER NOT NULL,
  position INTEGER NOT NULL,
  side TEXT NOT NULL,
  run TEXT NOT NULL,
  digest TEXT,
  PRIMARY KEY (comparison_id, position)
) STRICT, WITHOUT ROWID;
CREATE INDEX _comparison_runs_by_run ON _comparison_runs (run);

-- A run that was ingested after the comparison was saved has only taken over the name.
INSERT INTO _comparison_runs
SELECT c.id, row_number() OVER (PARTITION BY c.id ORDER BY side.key, named.key) - 1, iif(side.key, 'head', 'base'), named.value,
  (SELECT digest FROM _runs WHERE name = named.value AND ingested_at <= c.saved_at)
FROM _comparisons c, json_each(c.runs) side, json_each(side.value) named;

ALTER TABLE _comparisons ADD COLUMN testbed TEXT;
ALTER TABLE _comparisons ADD COLUMN branch TEXT;
ALTER TABLE _comparisons ADD COLUMN outcome TEXT;
ALTER TABLE _comparisons ADD COLUMN gate TEXT;
ALTER TABLE _comparisons ADD COLUMN limit_pct REAL;
ALTER TABLE _comparisons ADD COLUMN headline TEXT;
ALTER TABLE _comparisons ADD COLUMN layout_pct REAL;
ALTER TABLE _comparisons ADD COLUMN gate_reason TEXT;
ALTER TABLE _comparisons ADD COLUMN doubt TEXT;
ALTER TABLE _comparisons DROP COLUMN runs;

-- The testbed is that of the head's runs. Where those are gone, it is that of the benchmark's other runs, if they agree.
UPDATE _comparisons AS c SET (testbed, branch) = (
  SELECT r.testbed, r.branch FROM _comparison_runs u JOIN runs r ON r.run = u.run AND r.digest = u.digest
  WHERE u.comparison_id = c.id AND u.side = 'head' ORDER BY u.position DESC LIMIT 1);
UPDATE _comparisons AS c SET (testbed, branch) = (
  SELECT r.testbed, r.branch FROM runs r WHERE r.commit_sha = c.head_commit AND r.benchmark IS c.benchmark
  ORDER BY r.ingested_at DESC LIMIT 1)
WHERE testbed IS NULL AND branch IS NULL;
UPDATE _comparisons AS c SET testbed = (
  SELECT min(r.testbed) FROM runs r WHERE r.benchmark IS c.benchmark HAVING count(DISTINCT r.testbed) = 1 AND count(*) = count(r.testbed))
WHERE testbed IS NULL;

UPDATE _comparisons SET outcome = CASE
  WHEN 'slower' IN (verdict, wall_verdict) THEN 'slower'
  WHEN verdict = 'inconclusive' OR wall_verdict = 'inconclusive' AND wall_delta_pct > 5 THEN 'inconclusive'
  WHEN 'faster' IN (verdict, wall_verdict) THEN 'faster'
  ELSE 'noise'
END;

UPDATE _comparisons SET headline =
  CASE outcome WHEN 'slower' THEN 'Slower' WHEN 'faster' THEN 'Faster' WHEN 'noise' THEN 'No significant change' ELSE 'Inconclusive' END
  || iif(delta_pct IS NULL, '', printf(': %s %+.1f%%', event, delta_pct))
  || iif(wall_delta_pct IS NULL, '', printf('%s wall time %+.1f%%', iif(delta_pct IS NULL, ':', ','), wall_delta_pct));

DROP VIEW comparisons;
-- One row per stored comparison, benchmark and testbed.
CREATE VIEW comparisons AS SELECT
  c.comparison AS comparison, -- TEXT: Its name: that of `diff --save` or `ab`, or `BASE..HEAD` from `history --save`.
  c.benchmark AS benchmark, -- TEXT: The benchmark of the head's runs.
  c.event AS event, -- TEXT: The event that was compared.
  c.base AS base, -- TEXT: What chose the base's runs.
  c.head AS head, -- TEXT: What chose the head's runs.
  c.base_commit AS base_commit, -- TEXT: The commit of the base's runs; NULL unless they share one.
  c.head_commit AS head_commit, -- TEXT: The same for the head.
  c.paired AS paired, -- INTEGER: 1 if `ab` measured the sides against each other; 0 if they were recorded apart.
  c.verdict AS verdict, -- TEXT: About the whole: slower, faster, noise or inconclusive.
  c.delta_pct AS delta_pct, -- REAL: The net change, as a percentage of the base's total.
  c.low_pct AS low_pct, -- REAL: Its lower bound; NULL if there is none.
  c.high_pct AS high_pct, -- REAL: Its upper bound.
  c.wall_verdict AS wall_verdict, -- TEXT: The same about wall time; NULL if that is not known.
  c.wall_delta_pct AS wall_delta_pct, -- REAL: The change of wall time, without what other programs took.
  c.cause AS cause, -- TEXT: One sentence on why the head is slower; NULL if it is not.
  c.cause_file AS cause_file, -- TEXT: The file of the edit that is to blame, if one is.
  c.cause_line AS cause_line, -- INTEGER: Its line in the head.
  c.cause_source AS cause_source, -- TEXT: That line as written.
  c.unit AS unit, -- TEXT: What the weights count.
  c.base_weight AS base_weight, -- REAL: The mean total of the base's runs.
  c.head_weight AS head_weight, -- REAL: The same for the head.
  c.saved_at AS saved_at, -- TEXT: When it was stored, in ISO 8601 UTC.
  c.testbed AS testbed, -- TEXT: The testbed of the head's runs, as in runs.
  c.branch AS branch, -- TEXT: The head's branch.
  c.outcome AS outcome, -- TEXT: The one verdict over all metrics that were judged: slower, faster, noise or inconclusive.
  c.gate AS gate, -- TEXT: passed, failed or undecided; NULL if no limit was set.
  c.limit_pct AS limit_pct, -- REAL: The limit of the gate.
  c.headline AS headline, -- TEXT: The outcome as a sentence.
  c.layout_pct AS layout_pct, -- REAL: The typical change between two layouts of the same code; NULL if there was one layout, and in the steps of bisect.
  c.gate_reason AS gate_reason, -- TEXT: Why the gate failed or is undecided, and what would decide it.
  c.doubt AS doubt -- TEXT: Why the figures may not mean what they seem to, such as a head that skipped its work; usually NULL.
FROM _comparisons c;

DROP VIEW comparison_rows;
-- One row per row of a stored comparison, as `diff` prints it by function and by line.
CREATE VIEW comparison_rows AS SELECT
  c.comparison AS comparison, -- TEXT: Joins comparisons, with benchmark and testbed.
  c.benchmark AS benchmark, -- TEXT: As in comparisons.
  w.level AS level, -- TEXT: function or line.
  w.module AS module, -- TEXT: The head's name for the module.
  w.function AS function, -- TEXT: The head's name for the function.
  w.status AS status, -- TEXT: About code: same, changed, added, removed, renamed or inlined.
  w.verdict AS verdict, -- TEXT: About cost: slower, faster or noise.
  w.base_weight AS base_weight, -- REAL: The mean over the base's runs.
  w.head_weight AS head_weight, -- REAL: The mean over the head's runs.
  w.delta AS delta, -- REAL: head_weight less base_weight.
  w.delta_pct AS delta_pct, -- REAL: That as a percentage of base_weight.
  w.delta_low AS delta_low, -- REAL: The lower bound of the change.
  w.delta_high AS delta_high, -- REAL: Its upper bound.
  w.file AS file, -- TEXT: The source file of a line.
  w.base_line AS base_line, -- INTEGER: Its number in the base.
  w.head_line AS head_line, -- INTEGER: Its number in the head.
  w.source AS source, -- TEXT: The line as written.
  w.base_source AS base_source, -- TEXT: The base's text of an edited line.
  w.net_delta AS net_delta, -- REAL: What is left of delta once the machine's speed and inlining are allowed for.
  w.net_total_pct AS net_total_pct, -- REAL: That as a percentage of the base's total.
  w.base_module AS base_module, -- TEXT: The base's name for the module, where that differs.
  w.base_function AS base_function, -- TEXT: The base's name for the function, where that differs.
  c.testbed AS testbed -- TEXT: As in comparisons.
FROM _comparisons c
JOIN _comparison_rows w ON w.comparison_id = c.id;

-- One row per stored comparison and run that it was made from. The run may have been removed since.
CREATE VIEW comparison_runs AS SELECT
  c.comparison AS comparison, -- TEXT: Joins comparisons, with benchmark and testbed.
  c.benchmark AS benchmark, -- TEXT: As in comparisons.
  c.testbed AS testbed, -- TEXT: As in comparisons.
  u.side AS side, -- TEXT: base or head.
  u.run AS run, -- TEXT: The run's name.
  u.digest AS digest -- TEXT: Its digest, which tells it from a later run of the same name; NULL if that is not known.
FROM _comparisons c
JOIN _comparison_runs u ON u.comparison_id = c.id;

CREATE TABLE _comparison_metrics (
  comparison_id INTEGER NOT NULL,
  position INTEGER NOT NULL,
  metric TEXT NOT NULL,
  unit TEXT,
  verdict TEXT,
  base_value REAL,
  head_value REAL,
  delta_pct REAL,
  low_pct REAL,
  high_pct REAL,
  limit_pct REAL,
  gate TEXT,
  PRIMARY KEY (comparison_id, position)
) STRICT, WITHOUT ROWID;

INSERT INTO _comparison_metrics
SELECT id, 0, iif(event IN ('cpu-clock', 'task-clock', 'cpu') AND unit = 'nanoseconds', 'cpu_time', event), unit, verdict,
  base_weight, head_weight, delta_pct, low_pct, high_pct, NULL, NULL
FROM _comparisons;

INSERT INTO _comparison_metrics
SELECT id, 1, 'wall_time', 'nanoseconds', wall_verdict, NULL, NULL, wall_delta_pct, NULL, NULL, NULL, NULL
FROM _comparisons WHERE wall_verdict IS NOT NULL AND event <> 'wall_time';

-- One row per stored comparison, benchmark, testbed and metric.
CREATE VIEW comparison_metrics AS SELECT
  c.comparison AS comparison, -- TEXT: Joins comparisons, with benchmark and testbed.
  c.benchmark AS benchmark, -- TEXT: As in comparisons.
  c.testbed AS testbed, -- TEXT: As in comparisons.
  m.metric AS metric, -- TEXT: Such as cpu_time, wall_time, peak_memory, allocations or allocated_bytes, or the name of an event.
  m.unit AS unit, -- TEXT: The unit of its values.
  m.verdict AS verdict, -- TEXT: About this metric: slower, faster, noise or inconclusive.
  m.base_value AS base_value, -- REAL: The base's value.
  m.head_value AS head_value, -- REAL: The head's value.
  m.delta_pct AS delta_pct, -- REAL: The change, as a percentage of the base.
  m.low_pct AS low_pct, -- REAL: Its lower bound; NULL if there is none.
  m.high_pct AS high_pct, -- REAL: Its upper bound.
  m.limit_pct AS limit_pct, -- REAL: The gate's limit for this metric; NULL if it has none.
  m.gate AS gate -- TEXT: passed, failed or undecided; NULL without a limit.
FROM _comparisons c
JOIN _comparison_metrics m ON m.comparison_id = c.id;

CREATE TABLE _comparison_causes (
  comparison_id INTEGER NOT NULL,
  position INTEGER NOT NULL,
  rank INTEGER NOT NULL,
  file TEXT NOT NULL,
  line INTEGER,
  source TEXT,
  hunk TEXT,
  evidence TEXT,
  share_pct REAL,
  undone TEXT,
  explained_pct REAL,
  explained_low_pct REAL,
  explained_high_pct REAL,
  PRIMARY KEY (comparison_id, position)
) STRICT;

INSERT INTO _comparison_causes (comparison_id, position, rank, file, line, source)
SELECT id, 0, 1, cause_file, cause_line, cause_source FROM _comparisons WHERE cause_file IS NOT NULL;

-- One row per stored comparison and hunk that may be the cause of its slowdown; at most three.
CREATE VIEW comparison_causes AS SELECT
  c.comparison AS comparison, -- TEXT: Joins comparisons, with benchmark and testbed.
  c.benchmark AS benchmark, -- TEXT: As in comparisons.
  c.testbed AS testbed, -- TEXT: As in comparisons.
  h.rank AS rank, -- INTEGER: 1 for the likeliest, which comparisons names too.
  h.file AS file, -- TEXT: The edited file.
  h.line AS line, -- INTEGER: The hunk's most telling line in the head; for lines that were deleted, the one after them.
  h.source AS source, -- TEXT: That line as written.
  h.hunk AS hunk, -- TEXT: The hunk as `git diff` shows it, cut to 40 lines.
  h.evidence AS evidence, -- TEXT: strong or weak.
  h.share_pct AS share_pct, -- REAL: How much of the slowdown the samples show in the lines that the hunk bears on.
  h.undone AS undone, -- TEXT: What `ab --confirm` undid to measure it: hunk, or file if the hunk could not go alone; otherwise NULL.
  h.explained_pct AS explained_pct, -- REAL: How much of the slowdown went with that.
  h.explained_low_pct AS explained_low_pct, -- REAL: Its lower bound.
  h.explained_high_pct AS explained_high_pct -- REAL: Its upper bound.
FROM _comparisons c
JOIN _comparison_causes h ON h.comparison_id = c.id;

CREATE TABLE _comparison_observations (
  comparison_id INTEGER NOT NULL,
  position INTEGER NOT NULL,
  run TEXT,
  side TEXT,
  round INTEGER,
  cores TEXT,
  layout INTEGER,
  metric TEXT NOT NULL,
  value REAL,
  unit TEXT,
  iterations INTEGER,
  judged INTEGER,
  PRIMARY KEY (comparison_id, position)
) STRICT, WITHOUT ROWID;

-- The values in a harness's result file.
CREATE TABLE _run_observations (
  run_id INTEGER NOT NULL,
  position INTEGER NOT NULL,
  round INTEGER,
  metric TEXT NOT NULL,
  value REAL,
  unit TEXT,
  iterations INTEGER,
  PRIMARY KEY (run_id, position)
) STRICT, WITHOUT ROWID;

-- One row per measured value: of a round of a comparison, or in an ingested result file.
CREATE VIEW observations AS SELECT
  (SELECT o.comparison UNION ALL SELECT text FROM _types) AS comparison, -- TEXT: Joins comparisons, with benchmark and testbed; NULL for an ingested result.
  (SELECT o.run UNION ALL SELECT text FROM _types) AS run, -- TEXT: The run that holds the result or the round's samples; NULL for a round that took no samples.
  (SELECT o.benchmark UNION ALL SELECT text FROM _types) AS benchmark, -- TEXT: What was measured.
  (SELECT o.side UNION ALL SELECT text FROM _types) AS side, -- TEXT: base or head; NULL for an ingested result.
  (SELECT o.round UNION ALL SELECT integer FROM _types) AS round, -- INTEGER: The number of the round, which the two sides share, or of the repeat in a result file.
  (SELECT o.cores UNION ALL SELECT text FROM _types) AS cores, -- TEXT: shared if the two sides ran at once on the same cores, and all if each had the machine to itself.
  (SELECT o.layout UNION ALL SELECT integer FROM _types) AS layout, -- INTEGER: Which layout of the side's code ran, from 1; NULL if it ran as it was built.
  (SELECT o.metric UNION ALL SELECT text FROM _types) AS metric, -- TEXT: Such as cpu_time, wall_time, peak_memory, allocations or allocated_bytes.
  (SELECT o.value UNION ALL SELECT real FROM _types) AS value, -- REAL: What was measured; per iteration where iterations is set.
  (SELECT o.unit UNION ALL SELECT text FROM _types) AS unit, -- TEXT: The unit of the value. Each metric has one.
  (SELECT o.iterations UNION ALL SELECT integer FROM _types) AS iterations, -- INTEGER: How many iterations the harness ran for this value.
  (SELECT o.testbed UNION ALL SELECT text FROM _types) AS testbed, -- TEXT: As in runs.
  (SELECT o.judged UNION ALL SELECT integer FROM _types) AS judged -- INTEGER: 0 for a round that the verdict does not rest on, such as one that was sampled or whose sides had different layouts; otherwise 1.
FROM (
  SELECT c.comparison, v.run, c.benchmark, v.side, v.round, v.cores, v.layout, v.metric, v.value, v.unit, v.iterations, c.testbed, v.judged
  FROM _comparisons c JOIN _comparison_observations v ON v.comparison_id = c.id
  UNION ALL
  SELECT NULL, r.name, f.benchmark, NULL, v.round, NULL, NULL, v.metric, v.value, v.unit, v.iterations, coalesce(f.given_host, r.arch), 1
  FROM _runs r JOIN _run_observations v ON v.run_id = r.id JOIN _run_facts f ON f.run_id = r.id
) o;
