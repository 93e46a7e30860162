-- What a function calls, by the cost of the samples that have the call in their stack.
-- :function function  The function, with or without its namespaces and parameters.
-- :run runs  A name or selector; the latest run by default. Several runs are added up.
-- :event event  By default time or cycles, or else the one with the most samples.
-- :limit integer = 20  How many rows.
SELECT callee_module, callee, caller_module, caller, sum(samples) AS samples, sum(weight) AS weight,
  100e0 * sum(weight) / (SELECT nullif(sum(coalesce(base_weight, weight)), 0) FROM events WHERE run IN (:run) AND event = :event) AS pct
FROM call_edges
WHERE run IN (:run) AND event = :event AND caller IN (:function)
GROUP BY callee_module, callee, caller_module, caller
ORDER BY 6 DESC, callee_module, callee, caller_module, caller
LIMIT :limit
