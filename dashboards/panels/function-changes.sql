-- Each function's change since its first commit on the main line, free of the runner's speed where comparisons are
-- paired. Functions with less than 2% of a benchmark's cost have too few samples for that, and are left out.
WITH main_events AS (
  SELECT DISTINCT ON (1) coalesce(r.benchmark, '(none)') AS benchmark, e.event
  FROM pipa.runs r JOIN pipa.events e ON e.run = r.run
  ORDER BY 1, e.is_default IS DISTINCT FROM 1, e.event = 'off-cpu', e.unit NOT IN ('nanoseconds', 'cycles'),
    e.samples DESC, e.event
),
changes AS (
  SELECT m.benchmark, coalesce(h.testbed, '(none)') AS testbed, h.position, h.commit_sha,
    last_value(h.function) OVER all_commits AS function,
    100 * h.chained_weight / first_value(h.chained_weight) OVER all_commits - 100 AS chained_pct,
    sum(h.chained_weight) OVER all_commits / sum(h.chained_weight) OVER (PARTITION BY m.benchmark, h.testbed) AS share
  FROM main_events m JOIN pipa.function_history h ON coalesce(h.benchmark, '(none)') = m.benchmark AND h.event = m.event
  WHERE h.chained_weight > 0 AND coalesce(h.branch, 'main') IN ('main', 'master', 'trunk', 'develop')
    AND m.benchmark IN (${benchmark:sqlstring})
  WINDOW all_commits AS (
    PARTITION BY m.benchmark, h.testbed, h.function_key ORDER BY h.position
    ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING)
)
SELECT h.benchmark, h.testbed, h.position, c.committed_at, left(h.commit_sha, 8) AS commit, c.subject, h.function, h.chained_pct
FROM changes h JOIN pipa.commits c ON c.commit_sha = h.commit_sha
WHERE h.share >= 0.02
ORDER BY h.position
