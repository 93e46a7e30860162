-- Each testbed has a history of its own, and so has each metric of a benchmark.

-- The points are worked out again from the runs, as an earlier one may be the mean over several testbeds.
DELETE FROM _point_costs;
DELETE FROM _point_renames;
DELETE FROM _points;
DELETE FROM _function_keys;
ALTER TABLE _points ADD COLUMN testbed TEXT;
ALTER TABLE _points ADD COLUMN branch TEXT;
-- The metric that the event's weights add up to, and their sum.
ALTER TABLE _points ADD COLUMN metric TEXT;
ALTER TABLE _points ADD COLUMN total REAL;
ALTER TABLE _function_keys ADD COLUMN testbed TEXT;

CREATE TABLE _benchmark_points (
  benchmark TEXT,
  testbed TEXT,
  metric TEXT NOT NULL,
  commit_sha TEXT NOT NULL,
  branch TEXT,
  previous_sha TEXT,
  value REAL,
  unit TEXT NOT NULL,
  paired INTEGER NOT NULL,
  delta_pct REAL,
  low_pct REAL,
  high_pct REAL,
  chained_pct REAL,
  chained_low_pct REAL,
  chained_high_pct REAL,
  chained_value REAL
) STRICT;
CREATE INDEX _benchmark_points_by_benchmark ON _benchmark_points (benchmark, testbed, metric, commit_sha);

-- The benchmarks whose history a write must work out again before it commits. The empty name stands for none.
CREATE TABLE _outdated_histories (name TEXT PRIMARY KEY) STRICT, WITHOUT ROWID;
INSERT INTO _outdated_histories
SELECT coalesce(benchmark, '') FROM _run_facts UNION SELECT coalesce(benchmark, '') FROM _comparisons;

CREATE TRIGGER _outdate_on_new_run AFTER INSERT ON _run_facts BEGIN
  INSERT INTO _outdated_histories SELECT coalesce(NEW.benchmark, '') EXCEPT SELECT name FROM _outdated_histories;
END;
CREATE TRIGGER _outdate_on_removed_run AFTER DELETE ON _run_facts BEGIN
  INSERT INTO _outdated_histories SELECT coalesce(OLD.benchmark, '') EXCEPT SELECT name FROM _outdated_histories;
END;
CREATE TRIGGER _outdate_on_new_comparison AFTER INSERT ON _comparisons BEGIN
  INSERT INTO _outdated_histories SELECT coalesce(NEW.benchmark, '') EXCEPT SELECT name FROM _outdated_histories;
END;
CREATE TRIGGER _outdate_on_removed_comparison AFTER DELETE ON _comparisons BEGIN
  INSERT INTO _outdated_histories SELECT coalesce(OLD.benchmark, '') EXCEPT SELECT name FROM _outdated_histories;
END;
CREATE TRIGGER _outdate_on_new_label AFTER INSERT ON _labels BEGIN
  INSERT INTO _outdated_histories SELECT coalesce(benchmark, '') FROM _run_facts WHERE run_id = NEW.run_id
  EXCEPT SELECT name FROM _outdated_histories;
END;
CREATE TRIGGER _outdate_on_new_counter AFTER INSERT ON _counter_series BEGIN
  INSERT INTO _outdated_histories SELECT coalesce(benchmark, '') FROM _run_facts WHERE run_id = NEW.id >> 32
  EXCEPT SELECT name FROM _outdated_histories;
END;

-- One row per benchmark, testbed, metric and commit. Plot chained_pct, which follows the code and not the runner.
CREATE VIEW benchmark_history AS SELECT
  b.benchmark AS benchmark, -- TEXT: As in runs and comparisons.
  b.testbed AS testbed, -- TEXT: As in runs.
  b.branch AS branch, -- TEXT: The branch that the commit was measured on. Of several, one of the main line, or else the first; NULL if none is known.
  b.metric AS metric, -- TEXT: Such as cpu_time, wall_time, peak_memory or allocations, or the name of an event.
  b.commit_sha AS commit_sha, -- TEXT: The commit that was measured.
  c.position AS position, -- INTEGER: As in commits.
  c.committed_at AS committed_at, -- TEXT: As in commits.
  b.value AS value, -- REAL: The mean over the commit's clean runs, or else over its sides of paired comparisons. It varies with the runner.
  b.unit AS unit, -- TEXT: The unit of the value.
  b.paired AS paired, -- INTEGER: 1 if delta_pct comes from paired comparisons; 0 if from values that were recorded apart.
  b.delta_pct AS delta_pct, -- REAL: The change since previous_sha. Where several comparisons bear on it, each counts by its precision.
  b.low_pct AS low_pct, -- REAL: Its lower bound; NULL if there is none.
  b.high_pct AS high_pct, -- REAL: Its upper bound.
  b.chained_pct AS chained_pct, -- REAL: Those changes multiplied up from the first commit; NULL after a change from or to 0.
  b.chained_low_pct AS chained_low_pct, -- REAL: Its lower bound, which widens along the chain until a comparison across many commits anchors it.
  b.chained_high_pct AS chained_high_pct, -- REAL: Its upper bound.
  b.chained_value AS chained_value, -- REAL: The first commit's value, changed by chained_pct: the value as the first runner would have measured it.
  b.previous_sha AS previous_sha -- TEXT: The nearest ancestor at which the metric was measured on this testbed.
FROM _benchmark_points b
JOIN _commits c ON c.sha = b.commit_sha;

DROP VIEW function_history;
-- One row per benchmark, testbed, event, commit and function that any of those commits met. Only clean runs count.
CREATE VIEW function_history AS SELECT
  p.benchmark AS benchmark, -- TEXT: As in runs.
  p.event AS event, -- TEXT: The event's plain name; `executions` for gcov runs.
  p.commit_sha AS commit_sha, -- TEXT: The commit that was measured.
  c.position AS position, -- INTEGER: As in commits.
  k.key AS function_key, -- TEXT: Stays the same through renames. It is made of the first names that the function had.
  (SELECT coalesce(w.module, k.module) UNION ALL SELECT text FROM _types) AS module, -- TEXT: The module's name at this commit.
  (SELECT coalesce(w.function, k.function) UNION ALL SELECT text FROM _types) AS function, -- TEXT: The function's name at this commit.
  p.runs AS runs, -- INTEGER: The number of the commit's clean runs.
  (SELECT coalesce(w.self_weight, 0.0) UNION ALL SELECT real FROM _types) AS self_weight, -- REAL: The mean over those runs. A run that did not sample the function counts as 0.
  (SELECT CASE WHEN p.runs > 1 THEN coalesce(w.self_variance, 0.0) END UNION ALL SELECT real FROM _types) AS self_variance, -- REAL: The sample variance of self weight between them; NULL for one run.
  (SELECT CASE WHEN p.has_totals THEN coalesce(w.total_weight, 0.0) END UNION ALL SELECT real FROM _types) AS total_weight, -- REAL: The mean with all that it calls; NULL for histograms and gcov runs.
  p.testbed AS testbed, -- TEXT: As in runs.
  p.branch AS branch, -- TEXT: The branch of those runs. Of several, one of the main line, or else the one that was measured first.
  (SELECT coalesce(w.self_weight, 0.0) / p.total * b.chained_value FROM _benchmark_points b
   WHERE b.benchmark IS p.benchmark AND b.testbed IS p.testbed AND b.metric = p.metric AND b.commit_sha = p.commit_sha
   UNION ALL SELECT real FROM _types) AS chained_weight -- REAL: The function's share of benchmark_history.chained_value: its own cost, free of the runner's speed where comparisons are paired.
FROM _function_keys k
JOIN _points p ON p.benchmark IS k.benchmark AND p.testbed IS k.testbed AND p.event = k.event
JOIN _commits c ON c.sha = p.commit_sha
LEFT JOIN _point_costs w ON w.point_id = p.id AND w.key_id = k.id;
