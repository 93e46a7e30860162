-- The stored comparisons that found a slowdown, the latest commit first.
SELECT coalesce(k.benchmark, '(none)') AS benchmark, coalesce(k.testbed, '(none)') AS testbed, k.branch,
  c.position, left(k.head_commit, 8) AS commit, c.subject, k.outcome, k.headline, k.gate,
  k.delta_pct, k.low_pct, k.high_pct, k.cause, btrim(k.cause_source) AS edited_line, k.saved_at
FROM pipa.comparisons k LEFT JOIN pipa.commits c ON c.commit_sha = k.head_commit
WHERE k.outcome = 'slower'
  AND coalesce(k.benchmark, '(none)') IN (${benchmark:sqlstring})
ORDER BY c.position DESC NULLS LAST, k.saved_at DESC
