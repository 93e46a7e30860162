-- The functions with the most cost of their own.
-- :run run  The run; the latest by default.
-- :event event  The event; by default the one with the most samples.
-- :limit integer = 20  How many rows.
SELECT module, function, self_samples, self_weight, self_pct, total_weight, total_pct
FROM function_nodes
WHERE run = :run AND event = :event
ORDER BY self_weight DESC, module, function, build_id
LIMIT :limit
