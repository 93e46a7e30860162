-- A function's source lines at each benchmark's latest commit on each testbed, the main line first, by their share of its cost.
WITH placed AS (
  SELECT r.run, coalesce(r.benchmark, '(none)') AS benchmark, coalesce(r.testbed, '(none)') AS testbed, rank() OVER (
    PARTITION BY coalesce(r.benchmark, '(none)'), r.testbed
    ORDER BY coalesce(r.branch, 'main') NOT IN ('main', 'master', 'trunk', 'develop'), c.position DESC NULLS LAST) AS age
  FROM pipa.runs r LEFT JOIN pipa.commits c ON c.commit_sha = r.commit_sha
  WHERE r.partial = 0 AND r.run IN (SELECT run FROM pipa.events)
    AND NOT EXISTS (SELECT FROM pipa.run_origins o WHERE o.run = r.run)
    AND NOT EXISTS (SELECT FROM pipa.run_labels t WHERE t.run = r.run AND (key = 'filters' OR key = 'dirty' AND value = 'yes'))
),
-- Each run counts with its main event, and of several such events only the first does.
latest AS (
  SELECT p.run, p.benchmark, p.testbed, e.event, rank() OVER (PARTITION BY p.benchmark, p.testbed ORDER BY e.event) AS choice,
    nullif(sum(e.weight) OVER (PARTITION BY p.benchmark, p.testbed, e.event), 0) AS whole
  FROM placed p, LATERAL (
    SELECT event, weight FROM pipa.events WHERE run = p.run
    ORDER BY is_default IS DISTINCT FROM 1, event = 'off-cpu', unit NOT IN ('nanoseconds', 'cycles'), samples DESC, event
    LIMIT 1) e
  WHERE p.age = 1
)
SELECT l.benchmark, l.testbed, f.function, regexp_replace(f.file, '.*/', '') || ':' || f.line AS place, btrim(f.source) AS source,
  100 * sum(f.self_weight) / l.whole AS self_pct
FROM latest l JOIN pipa.line_costs f ON f.run = l.run AND f.event = l.event
WHERE l.choice = 1 AND f.self_weight > 0
  AND l.benchmark IN (${benchmark:sqlstring})
  AND f.function IN (${function:sqlstring})
GROUP BY l.benchmark, l.testbed, l.whole, f.function, place, coalesce(f.repo_file, f.file), f.source
ORDER BY self_pct DESC
