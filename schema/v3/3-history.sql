-- Each testbed has a history of its own.

-- The points are worked out again from the runs, as an earlier one may be the mean over several testbeds.
DELETE FROM _point_costs;
DELETE FROM _point_renames;
DELETE FROM _points;
DELETE FROM _function_keys;
ALTER TABLE _points ADD COLUMN testbed TEXT;
ALTER TABLE _points ADD COLUMN branch TEXT;
ALTER TABLE _function_keys ADD COLUMN testbed TEXT;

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
  p.branch AS branch -- TEXT: The branch of those runs. Of several, main, master or trunk, or else the one that was measured first.
FROM _function_keys k
JOIN _points p ON p.benchmark IS k.benchmark AND p.testbed IS k.testbed AND p.event = k.event
JOIN _commits c ON c.sha = p.commit_sha
LEFT JOIN _point_costs w ON w.point_id = p.id AND w.key_id = k.id;
