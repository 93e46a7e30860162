-- The functions of each benchmark's latest commit on each testbed, the main line first, by their share of its cost.
WITH main_events AS (
  SELECT DISTINCT ON (r.benchmark) coalesce(r.benchmark, '(none)') AS benchmark, e.event, e.unit
  FROM pipa.runs r JOIN pipa.events e ON e.run = r.run
  ORDER BY r.benchmark, e.is_default IS DISTINCT FROM 1, e.event = 'off-cpu', e.unit NOT IN ('nanoseconds', 'cycles'),
    e.samples DESC, e.event
),
placed AS (
  SELECT r.run, m.benchmark, coalesce(r.testbed, '(none)') AS testbed, e.event, e.weight, rank() OVER (
    PARTITION BY m.benchmark, r.testbed
    ORDER BY coalesce(r.branch, 'main') NOT IN ('main', 'master', 'trunk'), c.position DESC NULLS LAST) AS age
  FROM pipa.runs r
  JOIN main_events m ON m.benchmark = coalesce(r.benchmark, '(none)')
  JOIN pipa.events e ON e.run = r.run AND e.event = m.event
  LEFT JOIN pipa.commits c ON c.commit_sha = r.commit_sha
  WHERE r.partial = 0 AND r.run NOT IN (SELECT run FROM pipa.run_origins)
    AND r.run NOT IN (SELECT run FROM pipa.run_labels WHERE key = 'filters' OR key = 'dirty' AND value = 'yes')
),
latest AS (SELECT *, nullif(sum(weight) OVER (PARTITION BY benchmark, testbed), 0) AS whole FROM placed WHERE age = 1)
SELECT l.benchmark, l.testbed, f.module, f.function, 100 * sum(f.self_weight) / l.whole AS self_pct,
  100 * sum(f.total_weight) / l.whole AS total_pct
FROM latest l JOIN pipa.function_nodes f ON f.run = l.run AND f.event = l.event
WHERE f.self_weight > 0
  AND l.benchmark IN (${benchmark:sqlstring})
GROUP BY l.benchmark, l.testbed, l.whole, f.module, f.function
ORDER BY self_pct DESC
