-- A set operation on the calls that two sets of runs met.
-- :a runs  The first runs.
-- :b runs  The second runs.
-- :event event  The event.
-- :operation text = union  union, intersect, except (only in the first) or xor (only in one).
WITH members AS (
  SELECT run, caller_module, caller, callee_module, callee FROM call_edges WHERE run IN (:a, :b) AND event = :event
),
a AS (SELECT caller_module, caller, callee_module, callee FROM members WHERE run IN (:a)),
b AS (SELECT caller_module, caller, callee_module, callee FROM members WHERE run IN (:b))
SELECT * FROM (SELECT * FROM a INTERSECT SELECT * FROM b) shared WHERE :operation IN ('union', 'intersect')
UNION SELECT * FROM (SELECT * FROM a EXCEPT SELECT * FROM b) only_a WHERE :operation IN ('union', 'except', 'xor')
UNION SELECT * FROM (SELECT * FROM b EXCEPT SELECT * FROM a) only_b WHERE :operation IN ('union', 'xor')
ORDER BY caller_module, caller, callee_module, callee
