-- A function's cost at each commit, through its renames. delta is against the commit's previous one. chained_pct is against its first, and free of the runner's speed where comparisons are paired.
-- :function function  Any name that the function has had.
WITH points AS (
  SELECT h.*, c.previous_sha, c.committed_at, c.subject, first_value(h.chained_weight) OVER (
    PARTITION BY h.benchmark, h.testbed, h.event, h.function_key
    ORDER BY CASE WHEN h.chained_weight > 0 THEN 0 ELSE 1 END, h.position) AS first_weight
  FROM function_history h JOIN commits c ON c.commit_sha = h.commit_sha
  WHERE h.function_key IN (SELECT function_key FROM function_history WHERE function IN (:function))
)
SELECT p.benchmark, p.event, p.position, p.commit_sha, p.committed_at, p.subject, p.module, p.function, p.runs,
  p.self_weight, p.self_weight - earlier.self_weight AS delta, p.total_weight, p.testbed, p.branch, p.chained_weight,
  100 * p.chained_weight / nullif(p.first_weight, 0) - 100 AS chained_pct
FROM points p
LEFT JOIN points earlier ON earlier.commit_sha = p.previous_sha AND earlier.function_key = p.function_key
  AND earlier.event = p.event AND coalesce(earlier.benchmark, '') = coalesce(p.benchmark, '')
  AND coalesce(earlier.testbed, '') = coalesce(p.testbed, '')
ORDER BY p.benchmark NULLS LAST, p.testbed NULLS LAST, p.event, p.function_key, p.position
