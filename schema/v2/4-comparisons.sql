-- Stored comparisons. They outlive the runs that they were made from.

CREATE TABLE _comparisons (
  id INTEGER PRIMARY KEY,
  comparison TEXT NOT NULL,
  benchmark TEXT,
  event TEXT NOT NULL,
  base TEXT,
  head TEXT,
  base_commit TEXT,
  head_commit TEXT,
  paired INTEGER NOT NULL,
  verdict TEXT NOT NULL,
  delta_pct REAL,
  low_pct REAL,
  high_pct REAL,
  wall_verdict TEXT,
  wall_delta_pct REAL,
  cause TEXT,
  cause_file TEXT,
  cause_line INTEGER,
  cause_source TEXT,
  unit TEXT,
  base_weight REAL,
  head_weight REAL,
  saved_at TEXT,
  runs TEXT NOT NULL -- JSON: the names of the base's runs, and those of the head's
) STRICT;
CREATE INDEX _comparisons_by_name ON _comparisons (comparison);

-- One row per stored comparison and benchmark.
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
  c.saved_at AS saved_at -- TEXT: When it was stored, in ISO 8601 UTC.
FROM _comparisons c;

CREATE TABLE _comparison_rows (
  comparison_id INTEGER NOT NULL,
  position INTEGER NOT NULL,
  level TEXT,
  module TEXT,
  function TEXT,
  status TEXT,
  verdict TEXT,
  base_weight REAL,
  head_weight REAL,
  delta REAL,
  delta_pct REAL,
  delta_low REAL,
  delta_high REAL,
  file TEXT,
  base_line INTEGER,
  head_line INTEGER,
  source TEXT,
  base_source TEXT,
  net_delta REAL,
  net_total_pct REAL,
  base_module TEXT,
  base_function TEXT,
  PRIMARY KEY (comparison_id, position)
) WITHOUT ROWID;

-- One row per row of a stored comparison, as `diff` prints it by function and by line.
CREATE VIEW comparison_rows AS SELECT
  c.comparison AS comparison, -- TEXT: Joins comparisons, with benchmark.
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
  w.base_function AS base_function -- TEXT: The base's name for the function, where that differs.
FROM _comparisons c
JOIN _comparison_rows w ON w.comparison_id = c.id;
