-- Each benchmark's change since its first commit on the main line, chained from paired comparisons where there are any.
SELECT coalesce(h.benchmark, '(none)') AS benchmark, coalesce(h.testbed, '(none)') AS testbed, h.metric, h.position, h.committed_at,
  left(h.commit_sha, 8) AS commit, c.subject, h.chained_pct, h.chained_low_pct, h.chained_high_pct, h.paired
FROM pipa.benchmark_history h
JOIN pipa.commits c ON c.commit_sha = h.commit_sha
WHERE coalesce(h.branch, 'main') IN ('main', 'master', 'trunk', 'develop')
  AND coalesce(h.benchmark, '(none)') IN (${benchmark:sqlstring})
ORDER BY h.position
