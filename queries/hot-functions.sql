-- The functions with the most cost of their own.
-- :run runs  A name or selector; the latest run by default. Several runs are added up.
-- :event event  By default the one with the most samples.
-- :limit integer = 20  How many rows.
SELECT module, function, sum(self_samples) AS self_samples, sum(self_weight) AS self_weight,
  100e0 * sum(self_weight) / (SELECT nullif(sum(weight), 0) FROM events WHERE run IN (:run) AND event = :event) AS self_pct,
  sum(total_weight) AS total_weight,
  100e0 * sum(total_weight) / (SELECT nullif(sum(weight), 0) FROM events WHERE run IN (:run) AND event = :event) AS total_pct
FROM function_nodes
WHERE run IN (:run) AND event = :event
GROUP BY module, function
ORDER BY 4 DESC, module, function
LIMIT :limit
