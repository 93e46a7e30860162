-- The cost of the source files in each folder. A folder of the repository also has it with its subfolders, and with all that they call. The row with no folder is code without line information.
-- :run runs  A name or selector; the latest run by default. Several runs are added up.
-- :event event  By default time or cycles, or else the one with the most samples.
-- :limit integer = 20  How many rows.
WITH in_repository AS (
  SELECT run, folder, self_samples, self_weight, subtree_weight, total_weight FROM folder_costs
  WHERE run IN (:run) AND event = :event AND folder IS NOT NULL
), parts AS (
  SELECT folder, self_samples, self_weight, subtree_weight, total_weight FROM in_repository
  UNION ALL
  SELECT rtrim(file, replace(file, '/', '')), self_samples, self_weight, CAST(NULL AS BIGINT), CAST(NULL AS BIGINT)
  FROM line_costs LEFT JOIN (SELECT DISTINCT run AS summed_run FROM in_repository) summed ON summed_run = run
  WHERE run IN (:run) AND event = :event AND (self_samples > 0 OR self_weight <> 0) AND (repo_file IS NULL OR summed_run IS NULL)
)
SELECT folder, sum(self_samples) AS self_samples, sum(self_weight) AS self_weight,
  100e0 * sum(self_weight) / (SELECT nullif(sum(coalesce(base_weight, weight)), 0) FROM events WHERE run IN (:run) AND event = :event) AS self_pct,
  sum(subtree_weight) AS subtree_weight, sum(total_weight) AS total_weight,
  100e0 * sum(total_weight) / (SELECT nullif(sum(coalesce(base_weight, weight)), 0) FROM events WHERE run IN (:run) AND event = :event) AS total_pct
FROM parts
GROUP BY 1
ORDER BY 3 DESC, 1 NULLS LAST
LIMIT :limit
