-- The functions that the first run met and the second did not, in any event.
-- :a run  The first run.
-- :b run  The second run.
SELECT module, function FROM function_nodes WHERE run = :a
EXCEPT
SELECT module, function FROM function_nodes WHERE run = :b
ORDER BY module, function
