-- Each function's own cost at each commit of the main line, in time or cycles, free of the runner's speed where
-- comparisons are paired. A chart adds the functions up.
WITH main_events AS (
  SELECT DISTINCT ON (1) coalesce(r.benchmark, '(none)') AS benchmark, e.event, e.unit
  FROM pipa.runs r JOIN pipa.events e ON e.run = r.run
  ORDER BY 1, e.is_default IS DISTINCT FROM 1, e.event = 'off-cpu', e.unit NOT IN ('nanoseconds', 'cycles'),
    e.samples DESC, e.event
)
SELECT m.benchmark, coalesce(h.testbed, '(none)') AS testbed,
  h.event || ', ' || replace(m.unit, 'nanoseconds', 'ms') AS measure, h.position, c.committed_at,
  left(h.commit_sha, 8) AS commit, c.subject, h.function,
  coalesce(h.chained_weight, h.self_weight) / CASE m.unit WHEN 'nanoseconds' THEN 1e6 ELSE 1 END AS cost
FROM pipa.function_history h
JOIN pipa.commits c ON c.commit_sha = h.commit_sha
JOIN main_events m ON m.benchmark = coalesce(h.benchmark, '(none)') AND m.event = h.event
WHERE h.self_weight > 0 AND coalesce(h.branch, 'main') IN ('main', 'master', 'trunk', 'develop')
  AND m.benchmark IN (${benchmark:sqlstring})
ORDER BY h.position
