-- The cost of each program and library.
-- :run runs  A name or selector; the latest run by default. Several runs are added up.
-- :event event  By default time or cycles, or else the one with the most samples.
-- :limit integer = 20  How many rows.
SELECT module, sum(self_samples) AS self_samples, sum(self_weight) AS self_weight,
  100e0 * sum(self_weight) / (SELECT nullif(sum(coalesce(base_weight, weight)), 0) FROM events WHERE run IN (:run) AND event = :event) AS self_pct,
  sum(total_weight) AS total_weight,
  100e0 * sum(total_weight) / (SELECT nullif(sum(coalesce(base_weight, weight)), 0) FROM events WHERE run IN (:run) AND event = :event) AS total_pct,
  sum(total_samples) AS total_samples
FROM module_costs
WHERE run IN (:run) AND event = :event
GROUP BY module
ORDER BY 3 DESC, module
LIMIT :limit
