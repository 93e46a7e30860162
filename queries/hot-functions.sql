-- The functions with the most cost of their own.
-- :run runs  A name or selector; the latest run by default. Several runs are added up.
-- :event event  By default time or cycles, or else the one with the most samples.
-- :limit integer = 20  How many rows.
WITH f AS (
  SELECT module, function, sum(self_samples) AS self_samples, sum(self_weight) AS self_weight,
    sum(total_samples) AS total_samples, sum(total_weight) AS total_weight
  FROM function_nodes WHERE run IN (:run) AND event = :event GROUP BY module, function
),
-- A stack may hold one name from several binaries of a module. The module counts that sample once.
m AS (
  SELECT module, sum(total_samples) AS total_samples, sum(total_weight) AS total_weight
  FROM module_costs WHERE run IN (:run) AND event = :event GROUP BY module
),
bounded AS (
  SELECT f.module, f.function, f.self_samples, f.self_weight,
    CASE WHEN f.total_samples > m.total_samples THEN m.total_weight ELSE f.total_weight END AS total_weight,
    CASE WHEN f.total_samples > m.total_samples THEN m.total_samples ELSE f.total_samples END AS total_samples
  FROM f JOIN m ON m.module = f.module
)
SELECT module, function, self_samples, self_weight,
  100e0 * self_weight / (SELECT nullif(sum(coalesce(base_weight, weight)), 0) FROM events WHERE run IN (:run) AND event = :event) AS self_pct,
  total_weight,
  100e0 * total_weight / (SELECT nullif(sum(coalesce(base_weight, weight)), 0) FROM events WHERE run IN (:run) AND event = :event) AS total_pct,
  total_samples
FROM bounded
ORDER BY 4 DESC, module, function
LIMIT :limit
