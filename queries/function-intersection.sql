-- The functions that both of two runs met, in any event.
-- :a run  The first run.
-- :b run  The second run.
SELECT module, function FROM function_nodes WHERE run = :a
INTERSECT
SELECT module, function FROM function_nodes WHERE run = :b
ORDER BY module, function
