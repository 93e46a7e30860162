-- The cost of each source file's own lines, by its path in the repository where it has one. The row with no file is code without line information.
-- :run runs  A name or selector; the latest run by default. Several runs are added up.
-- :event event  By default time or cycles, or else the one with the most samples.
-- :limit integer = 20  How many rows.
SELECT coalesce(repo_file, file) AS file, sum(self_samples) AS self_samples, sum(self_weight) AS self_weight,
  100e0 * sum(self_weight) / (SELECT nullif(sum(coalesce(base_weight, weight)), 0) FROM events WHERE run IN (:run) AND event = :event) AS self_pct
FROM line_costs
WHERE run IN (:run) AND event = :event AND (self_samples > 0 OR self_weight <> 0)
GROUP BY 1
ORDER BY 3 DESC, 1 NULLS LAST
LIMIT :limit
