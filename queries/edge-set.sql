-- A set operation on the calls that two sets of runs met.
-- Each side's weight is the mean over its runs, and NULL if that side lacks the row.
-- :a runs  The first runs.
-- :b runs  The second runs.
-- :event event  The event.
-- :operation union|intersect|except|xor = union  except is what only the first has, and xor what only one has.
WITH members AS (
  SELECT run, caller_module, caller, callee_module, callee, weight FROM call_edges WHERE run IN (:a, :b) AND event = :event
),
sides AS (
  SELECT caller_module, caller, callee_module, callee,
    1e0 * sum(CASE WHEN run IN (:a) THEN weight END) / (SELECT count(*) FROM runs WHERE run IN (:a)) AS a_weight,
    1e0 * sum(CASE WHEN run IN (:b) THEN weight END) / (SELECT count(*) FROM runs WHERE run IN (:b)) AS b_weight
  FROM members GROUP BY caller_module, caller, callee_module, callee
)
SELECT * FROM sides
WHERE CASE WHEN b_weight IS NULL THEN :operation IN ('union', 'except', 'xor')
  WHEN a_weight IS NULL THEN :operation IN ('union', 'xor')
  ELSE :operation IN ('union', 'intersect') END
ORDER BY caller_module, caller, callee_module, callee
