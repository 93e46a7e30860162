-- The source lines with the most cost of their own.
-- :run runs  A name or selector; the latest run by default. Several runs are added up.
-- :event event  By default time or cycles, or else the one with the most samples.
-- :function function = ''  Only this function, with or without its namespaces and parameters.
-- :limit integer = 20  How many rows.
SELECT module, function, file, line, source, sum(self_samples) AS self_samples, sum(self_weight) AS self_weight,
  100e0 * sum(self_weight) / (SELECT nullif(sum(coalesce(base_weight, weight)), 0) FROM events WHERE run IN (:run) AND event = :event) AS self_pct
FROM line_costs
WHERE run IN (:run) AND event = :event AND (self_samples > 0 OR self_weight <> 0)
  AND ('' IN (:function) OR function IN (:function))
GROUP BY module, function, file, line, source
ORDER BY 7 DESC, module, function, file NULLS LAST, line NULLS LAST, source NULLS LAST
LIMIT :limit
